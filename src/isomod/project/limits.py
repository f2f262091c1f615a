"""The largest input that isomod takes on. Each is many times the most seen in real projects."""

# A notebook's outputs can be far larger than its code.
MAX_FILE_BYTES = 100_000_000
MAX_CODE_CHARACTERS = 2_000_000
# The analysis recurses over a syntax tree, with several Python frames for each level.
MAX_NESTING = 200
PYTHON_FRAMES = 20 * MAX_NESTING
# Each `else if` is two levels deep.
MAX_CPP_NESTING = 600

"""The toolkit with which every codemod edits code.

A codemod is given an `Editor`, and passes it plain text with `\\n` line ends. Write each new
statement on one line: `render` wraps what is too long for the project, keeps aligned arguments
aligned, and removes the imports that the edits left unused. A function that cannot do its job
safely raises `Declined`, which a codemod lets pass.

    To                                  Call
    read code                           editor.original, or editor.code with the edits so far
    replace an expression               editor.replace, or editor.amend to leave room inside it
    add statements                      editor.insert_above, editor.insert_below
    replace or delete a statement       editor.replace_statement, which keeps its comments
    move statements                     editor.cut, then insert what it returns
    add a function                      editor.insert_definition
    add or remove arguments             arguments.add_arguments, arguments.remove_arguments
    add parameters                      arguments.add_parameters
    name a library object               editor.spell("jax.lax.scan", node), which also imports it
    import something else               editor.add_import
    choose a name                       editor.fresh_name
    write a string                      style.quoted
    indent a new block                  style.indent_unit, style.indented_like, layout.reindent
    take an expression out of brackets  layout.standalone
    try an edit that may be declined    editor.blank_copy
    say what the verifier observes      editor.region, editor.body_region

`editor.splice` replaces the text between two offsets, for what none of these can do. An edit with
`support=True` is an import or a helper: equal ones from several rewrites are made once.
"""

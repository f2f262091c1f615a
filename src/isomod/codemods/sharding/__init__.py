"""The parts of the fix that turns pmap into shard_map."""

"""The toolkit with which every codemod edits code."""

"""What crosses between Python and traced or compiled code: state, shapes, arguments, results."""

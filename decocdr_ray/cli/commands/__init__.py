"""One module per command. Its docstring is the help line, `add_arguments` declares its options,
and `execute` takes them by name. None imports anything heavy before `execute`."""

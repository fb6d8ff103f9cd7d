"""One module per command. Its docstring is the help line, `add_arguments` declares its options,
and `execute` takes them by name. None imports anything heavy before `execute`."""

# In the order of `decocdr --help`, which is the order in which they are used.
GROUPS = {
    "from logs to lists": ("demo", "inspect", "evaluate", "fit", "recommend"),
    "the endpoint": ("serve", "token", "versions", "retrain", "keys"),
    "devices": ("export", "fleet"),
    "studies": ("sweep", "experiment", "audit"),
    "alignment": ("align", "timeline", "mine", "anchor", "follow", "attributes"),
}

"""Starting and stopping other programs. Nothing outside this package spawns one."""

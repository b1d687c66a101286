"""Everything that is particular to git and to the files of a workspace."""

// Package options defines the launch flags, and turns their values into a [launcher.Job].
//
// Each flag is one row of a table, from which the help, the shell completion and
// the files of --import-config and --export-config all derive. A command line is
// first a list of [Setting] values, still text; [Resolve] merges it with an imported
// file and reads it, so a flag means the same wherever it was written.
package options

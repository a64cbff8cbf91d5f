// Package csvfile reads a table from a CSV file as people save it, one row at a
// time, with errors that give the file, line and column.
//
// These forms all read alike: commas, semicolons or tabs; any line ends; a byte
// order mark; gzip; spaces around cells; empty rows; empty columns at the end; a
// title above the header; column names in any letter case. In a file with
// semicolons, numbers may have a decimal comma. Whatever else could be misread is
// an error, such as an empty line inside a table of one column, and no cell ever
// defaults to 0.
//
// Every error is of kind fault.Input.
package csvfile

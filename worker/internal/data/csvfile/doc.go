// Package csvfile reads a table from a text file as people save it, one row at a
// time, with errors that give the file, line and column.
//
// The top of the file decides how it is read: the separator, the decimal mark, the titles
// to skip, and whether the first row is a header. docs/data.md lists the forms that read alike.
//
// Every error is of kind fault.Input.
package csvfile

// Package launcher runs a program as a job of many instances, on one host or many.
package launcher

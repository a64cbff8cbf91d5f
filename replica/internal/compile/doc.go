// Package compile turns a graph into a program. [Compile] runs the passes in order, and all but the second are files here:
//
//	precision   gives values their half types
//	gradients   appends the backward pass, by the rules of package ops
//	feeds       adds the copies to and from the host
//	patterns    fuses ops and drops repeated ones
//	stages      puts each op on a pipeline stage, and cuts the list into phases and each matmul into pieces
//	recompute   trades kept activations for repeated ops
//	outline     finds the sequences that share code
//	arena       gives every value its place
//	memory      holds the result against the target
//
// Precision and gradients decide what is computed, and number every value that draws random bits.
// The later passes decide only when and where: none of them may reorder a sum or move a rounding.
//
// The package is pure. Of the device it imports ir, ops, and update for the size of the optimizer's state.
package compile

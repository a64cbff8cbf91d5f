// Package optimizer describes an optimizer as plain data: its rule, its values,
// the tensors that depart from them, and the schedule of its learning rate.
// The device runs the description; nothing is computed here.
//
// Keys, defaults and results are those of torch.optim wherever it has the rule.
// A value left nil takes its default:
//
//	optimizer.Config{Type: optimizer.AdamW, Values: optimizer.Values{LR: new(3e-4)}}
//
// The yaml tags are the keys of a training config's optimizer section.
//
// The package imports nothing of the device.
package optimizer

// Package config reads a training config.
//
// A [Source] is everything the user gave: a file's text, the --set values and
// the launch flags. [Load] is a pure function of it. The launcher's process loads
// it once to refuse mistakes before anything starts; the source then travels
// with the job, and each instance loads the same config without opening a file.
//
// Later layers win: the defaults, the file, the file's training: or inference:
// section, and each --set in order.
//
// The device's and the optimizer's keys are those packages' own structs, so a
// new option there is a new key here.
package config

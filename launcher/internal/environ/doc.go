// Package environ makes an instance's environment: what it inherits from the
// launcher, and the variables by which PyTorch, PopDist and Ascend programs
// learn their place in the job.
//
// Its functions are pure. An environment is a list of NAME=VALUE strings, as
// os.Environ returns it.
package environ

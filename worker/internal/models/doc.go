// Package models builds the graphs of the built-in models with the public API of replica.
//
// Their weights have the names and shapes of the same models in PyTorch
// (scripts/peers/models.py), so that a safetensors file passes between the two.
package models

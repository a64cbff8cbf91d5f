// Package models says what the trainer needs of a model, and builds the built-in ones with the public API of replica.
//
// Their weights have the names and shapes of the same models in PyTorch
// (scripts/peers/models.py), so that a safetensors file passes between the two.
package models

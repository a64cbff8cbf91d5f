// Package python is the agent's half of the Python package. It checks that the package is
// installed, keeps the process from which --preload forks instances, and asks a Python
// instance for its stacks. The other halves are _preload.py and _stacks.py in python/polaunch.
//
// Collectives and snapshots do not pass through here: Python reaches those as a Go program does.
package python

//go:build !linux

package console

import "errors"

func peekPipe(int, []byte) (int, error) { return 0, errors.ErrUnsupported }

package inspect

import (
	"fmt"

	"github.com/polaunch/polaunch/replica"
)

func (s sheet) executable(path string) error {
	e, err := replica.Load(path)
	if err != nil {
		return err
	}
	defer e.Close()
	_, err = fmt.Fprint(s, e.Report())
	return err
}

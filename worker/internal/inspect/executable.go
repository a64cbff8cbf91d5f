package inspect

import "fmt"

func (s sheet) executable(path string) error {
	return fmt.Errorf("%s is not a run, a checkpoint or a .safetensors file", path)
}

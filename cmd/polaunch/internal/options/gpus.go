package options

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// processesPerNode counts on this machine, as torchrun does.
func processesPerNode(value string) (int, error) {
	switch value {
	case "cpu":
		return runtime.NumCPU(), nil
	case "auto":
		return cmp.Or(countGPUs(), runtime.NumCPU()), nil
	case "gpu":
		if n := countGPUs(); n > 0 {
			return n, nil
		}
		return 0, errors.New("nvidia-smi lists no GPU, or CUDA_VISIBLE_DEVICES hides all; give a number")
	}
	return count(value)
}

func countGPUs() int {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	list, _ := exec.CommandContext(ctx, "nvidia-smi", "-L").Output() // without the tool there is no GPU
	visible, isSet := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	if !isSet {
		return strings.Count("\n"+string(list), "\nGPU ")
	}
	return visibleGPUs(string(list), visible)
}

// visibleGPUs counts as CUDA does: up to the first entry that names no device, and none if one is named twice.
func visibleGPUs(list, visible string) int {
	var seen []string
	for entry := range strings.SplitSeq(visible, ",") {
		name := "(UUID: " + entry
		if !strings.HasPrefix(entry, "GPU-") && !strings.HasPrefix(entry, "MIG-") {
			var ordinal int
			if _, err := fmt.Sscanf(entry, "%d", &ordinal); err != nil {
				break
			}
			name = fmt.Sprintf("\nGPU %d:", ordinal)
		}
		if strings.Count("\n"+list, name) != 1 {
			break
		}
		if slices.Contains(seen, name) {
			return 0
		}
		seen = append(seen, name)
	}
	return len(seen)
}

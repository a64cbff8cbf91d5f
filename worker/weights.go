package worker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// checkWeights stops the job unless all replicas have the same, finite weights.
func (t *trainer) checkWeights(ctx context.Context) error {
	sums := make([]int64, t.in.Replicas())
	for local := range t.in.LocalReplicas() {
		sums[t.in.ReplicaOffset()+local] = checksum(t.device.LocalWeights(local))
	}
	if err := collective.AllGather(ctx, t.peers, sums, nil); err != nil {
		return err
	}
	t.checked = t.step
	if odd, usual := dissenter(sums); odd >= 0 {
		return fault.Errorf(fault.Permanent,
			"after step %d, the weights of replica %d (instance %d) differ from those of replica %d: checksum %x against %x; "+
				"suspect that host's memory, or code that writes to the weights",
			t.step, odd, odd/t.in.LocalReplicas(), usual, sums[odd], sums[usual])
	}
	if sums[0] == notFinite {
		return t.diverged(ctx, fmt.Sprintf("the weights are not finite after step %d", t.step))
	}
	return nil
}

// notFinite is the checksum of weights that hold a NaN or an infinity, whose bits differ between CPUs.
const notFinite = -1

func checksum(weights []replica.Weight) int64 {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	for _, w := range weights {
		if !kernel.Best().Finite(w.Float32) {
			return notFinite
		}
		sum.Write(safetensors.Bytes(w.Float32))
	}
	return int64(sum.Sum32())
}

// dissenter returns the first index whose sum is not the commonest one, or -1, and an index of the commonest.
func dissenter(sums []int64) (odd, usual int) {
	votes := map[int64]int{}
	for _, sum := range sums {
		votes[sum]++
	}
	for i, sum := range sums {
		if votes[sum] > votes[sums[usual]] {
			usual = i
		}
	}
	return slices.IndexFunc(sums, func(sum int64) bool { return sum != sums[usual] }), usual
}

func describeWeights(weights []replica.Weight) []checkpoint.Tensor {
	tensors := make([]checkpoint.Tensor, len(weights))
	for i, w := range weights {
		tensors[i] = checkpoint.Tensor{Name: w.Name, Shape: w.Shape}
	}
	return tensors
}

// compareTensors describes how stored tensors differ from a model's, or returns "".
func compareTensors(stored, model []checkpoint.Tensor) string {
	shapes := map[string][]int{}
	for _, s := range stored {
		shapes[s.Name] = s.Shape
	}
	var differences []string
	for _, m := range model {
		if shape, ok := shapes[m.Name]; !ok {
			differences = append(differences, m.Name+" is missing")
		} else if !slices.Equal(shape, m.Shape) {
			differences = append(differences, fmt.Sprintf("%s has shape %v, and the model needs %v", m.Name, shape, m.Shape))
		}
		delete(shapes, m.Name)
	}
	for _, s := range stored {
		if _, extra := shapes[s.Name]; extra {
			differences = append(differences, s.Name+" is not in the model")
		}
	}
	const shown = 4
	if n := len(differences); n > shown {
		differences = append(differences[:shown], fmt.Sprintf("and %d more", n-shown))
	}
	return strings.Join(differences, "; ")
}

// initWeights replaces the seed's weights with those of model.init, if that is set.
func (t *trainer) initWeights(ctx context.Context) error {
	path := t.cfg.Model.Init
	if path == "" {
		return nil
	}
	var file *io.SectionReader
	if t.leader() {
		f, err := os.Open(path)
		if err != nil {
			return fault.Inputf("%s: model.init: %w", t.cfg.Origin("model.init"), err)
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		if info.IsDir() {
			return fault.Inputf("%s: model.init is a folder; name the %s of a finished run", t.cfg.Origin("model.init"), record.WeightsFile)
		}
		file = io.NewSectionReader(f, 0, info.Size())
	}
	return t.loadWeights(ctx, t.device, path, file)
}

// loadWeights gives every replica the weights in a file, which the leader alone
// passes. If the file has none of the tables, they stay empty.
func (s *session) loadWeights(ctx context.Context, d device, path string, file *io.SectionReader) error {
	flat, weights := d.emptyWeights()
	if s.leader() {
		f, err := safetensors.NewFile(file, file.Size())
		if err != nil {
			return fault.Inputf("%s: %w", path, err)
		}
		dense := slices.DeleteFunc(slices.Clone(f.Tensors), func(e safetensors.Entry) bool { return s.tables.Holds(e.Name) })
		if err := readWeights(path, f, dense, weights); err != nil {
			return err
		}
		if len(dense) == len(f.Tensors) {
			file = nil
		}
	}
	if err := collective.Broadcast(ctx, s.peers, flat, 0); err != nil {
		return err
	}
	if err := s.tables.Import(ctx, file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return d.setWeights(weights)
}

// readWeights fills weights from a file's entries, which must be the same tensors, in any floating-point type.
func readWeights(path string, f *safetensors.File, entries []safetensors.Entry, weights []replica.Weight) error {
	var stored []checkpoint.Tensor
	for _, entry := range entries {
		stored = append(stored, checkpoint.Tensor{Name: entry.Name, Shape: entry.Shape})
	}
	if difference := compareTensors(stored, describeWeights(weights)); difference != "" {
		return fault.Inputf("%s does not fit the model: %s", path, difference)
	}
	for _, w := range weights {
		tensor, err := f.Read(w.Name)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		values, err := tensor.Float32s()
		if err != nil {
			return fault.Inputf("%s: %w", path, err)
		}
		if !kernel.Best().Finite(values) {
			return fault.Inputf("%s: %s holds a NaN or an infinity", path, w.Name)
		}
		copy(w.Float32, values)
	}
	return nil
}

// writeWeights writes model.safetensors and gives the leader its SHA-256. The file says nothing of
// the run, so equal weights give equal hashes. Transformers wants the format entry.
func (t *trainer) writeWeights(ctx context.Context) (string, error) {
	if !t.leader() {
		return "", t.tables.Export(ctx, nil, nil, nil)
	}
	weights := t.device.LocalWeights(0)
	tensors := make([]safetensors.Tensor, len(weights))
	for i, w := range weights {
		tensors[i] = safetensors.Float32(w.Name, w.Shape, w.Float32)
	}
	sum := sha256.New()
	err := t.folder.Replace(record.WeightsFile, func(w io.Writer) error {
		return t.tables.Export(ctx, io.MultiWriter(w, sum), tensors, map[string]string{"format": "pt"})
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}

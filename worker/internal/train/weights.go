package train

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/internal/synced"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// checkWeights stops the job unless all replicas have the same, finite weights.
func (t *trainer) checkWeights(ctx context.Context) error {
	sums := make([]int64, t.In.Replicas())
	for local := range t.In.LocalReplicas() {
		sums[t.In.ReplicaOffset()+local] = checksum(t.device.LocalWeights(local))
	}
	if err := collective.AllGather(ctx, t.Peers, sums, nil); err != nil {
		return err
	}
	t.checked = t.step
	if odd, usual := outlier(sums); odd >= 0 {
		return fault.Errorf(fault.Permanent,
			"after step %d, the weights of replica %d (instance %d) differ from those of replica %d: checksum %x against %x; "+
				"suspect that host's memory, or code that writes to the weights",
			t.step, odd, odd/t.In.LocalReplicas(), usual, sums[odd], sums[usual])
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

// outlier returns the first index whose sum is not the commonest one, or -1, and an index of the commonest.
func outlier(sums []int64) (odd, usual int) {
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

// initWeights replaces the seed's weights with those of model.init, if that is set.
func (t *trainer) initWeights(ctx context.Context) error {
	path := t.Config.Model.Init
	if path == "" {
		return nil
	}
	var file *io.SectionReader
	if t.Leader() {
		f, err := os.Open(synced.Path(path))
		if err != nil {
			return fault.Inputf("%s: model.init: %w", t.Config.Origin("model.init"), err)
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		if info.IsDir() {
			return fault.Inputf("%s: model.init is a folder; name the %s of a finished run", t.Config.Origin("model.init"), record.WeightsFile)
		}
		file = io.NewSectionReader(f, 0, info.Size())
	}
	return t.LoadWeights(ctx, t.device, path, file)
}

// writeWeights writes model.safetensors and gives the leader its SHA-256. The file says nothing of
// the run, so equal weights give equal hashes. Transformers wants the format entry.
func (t *trainer) writeWeights(ctx context.Context, weights []replica.Weight) (string, error) {
	if !t.Leader() {
		return "", t.Tables.Export(ctx, nil, nil, nil)
	}
	tensors := t.model.Tensors(weights, cmp.Or(t.selection.BestStep, t.step)*t.Config.GradientAccumulation)
	sum := sha256.New()
	err := t.folder.Replace(record.WeightsFile, func(w io.Writer) error {
		return t.Tables.Export(ctx, io.MultiWriter(w, sum), tensors, map[string]string{"format": "pt"})
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}

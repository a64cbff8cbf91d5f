package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
)

const summaryFormat = 1

// Summary is summary.json. An inference leaves the figures of training at zero, which omits them.
type Summary struct {
	Format     int    `json:"format"` // set by Write
	Version    string `json:"version,omitempty"`
	Model      string `json:"model,omitempty"`
	Parameters int64  `json:"parameters,omitempty"`

	Steps       int `json:"steps,omitempty"`
	BestStep    int `json:"best_step,omitempty"` // of the weights that were kept, in a run with validation data
	Samples     int `json:"samples,omitempty"`   // predicted by an inference
	Hosts       int `json:"hosts"`
	Instances   int `json:"instances"`
	Replicas    int `json:"replicas"`
	GlobalBatch int `json:"global_batch,omitempty"`

	FinalLoss *float64 `json:"final_loss,omitempty"`
	Result
	SamplesPerSecond float64 `json:"samples_per_second"`
	WeightsSHA256    string  `json:"weights_sha256,omitempty"`
	Restarts         int     `json:"restarts"`

	OptimizerStateBytesPerReplica int64   `json:"optimizer_state_bytes_per_replica"`
	BytesSent                     Traffic `json:"bytes_sent"`
	Transport                     string  `json:"transport,omitempty"`
	Kernels                       string  `json:"kernels,omitempty"`

	Tables []Table `json:"tables,omitempty"`
}

// Traffic is the collective payload of all instances, in bytes.
type Traffic struct {
	SHM  int64 `json:"shm"`
	NATS int64 `json:"nats"`
	TCP  int64 `json:"tcp"`
}

// Table holds an embedding table's figures, over all replicas.
type Table struct {
	Name      string `json:"name"`
	Dim       int    `json:"dim"`
	CacheMode string `json:"cache_mode"`
	Rows      int64  `json:"rows"`      // in use
	Evictions int64  `json:"evictions"` // keys removed for their age
	// The share of lookups that each cache served, from 0 to 1. Nil where the mode has no such cache.
	DeviceHitRate *float64 `json:"device_hit_rate,omitempty"`
	HostHitRate   *float64 `json:"host_hit_rate,omitempty"`
}

// Layout says in words where the replicas ran.
func (s Summary) Layout() string {
	return fmt.Sprintf("%s in %s on %s",
		plural.Count(s.Replicas, "replica"), plural.Count(s.Instances, "instance"), plural.Count(s.Hosts, "host"))
}

// Write writes the summary as JSON, without the scores that are not finite.
func (s Summary) Write(w io.Writer) error {
	s.Format, s.FinalLoss, s.Result = summaryFormat, finite(s.FinalLoss), Result{s.finite(), s.Baseline.finite()}
	if finite(&s.SamplesPerSecond) == nil {
		s.SamplesPerSecond = 0
	}
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	return out.Encode(s)
}

// ReadSummary reads what Write wrote, in this release or an earlier one.
func ReadSummary(r io.Reader) (Summary, error) {
	var s Summary
	err := json.NewDecoder(r).Decode(&s)
	if s.Format > summaryFormat {
		return Summary{}, fmt.Errorf("it has format %d, and this release reads up to %d", s.Format, summaryFormat)
	}
	if err != nil || s.Format < 1 {
		return Summary{}, errors.New("it is damaged, or not a summary of a run")
	}
	return s, nil
}

// Speed words a number of samples a second.
func Speed(rate float64) string {
	if rate >= 100 {
		return humanize.Comma(int64(rate))
	}
	return strconv.FormatFloat(rate, 'g', 3, 64)
}

// HashWeights returns what a summary records of the model.safetensors in r.
func HashWeights(r io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, r)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// CheckWeights refuses the weights in the run's folder dir unless they have the hash that the summary
// recorded. The zero Summary, of a copy made without one, takes any.
func (s Summary) CheckWeights(dir, hash string) error {
	if s.WeightsSHA256 == "" || s.WeightsSHA256 == hash {
		return nil
	}
	return fault.Inputf("%s has changed since the run ended: its SHA-256 is %.12s, and %s has %.12s; train --resume --out %s writes it again. "+
		"To use other weights on purpose, copy them with %s and %s to a new folder",
		filepath.Join(dir, WeightsFile), hash, SummaryFile, s.WeightsSHA256, dir, ConfigFile, SchemaFile)
}

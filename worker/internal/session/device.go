package session

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/sparse"
)

// Attach gives a compiled model this instance's replicas.
func (s *Session) Attach(ctx context.Context, d device.Device, kernels string) (err error) {
	groups := make([]*collective.Group, s.In.LocalReplicas())
	for i := range groups {
		groups[i] = s.In.Group(i)
	}
	// The launcher gives an instance's share of its host's cores in OMP_NUM_THREADS.
	cores := runtime.GOMAXPROCS(0)
	if share, err := strconv.Atoi(os.Getenv("OMP_NUM_THREADS")); err == nil {
		cores = min(cores, share)
	}
	on := replica.Device{Groups: groups, Kernels: kernels, Threads: max(1, cores/len(groups))}
	if path := s.Config.Dump.Path; path != "" {
		// A dump is written even when its step is cut short.
		if s.Dumps, err = s.In.OpenFolder(context.WithoutCancel(ctx), path); err != nil {
			return fmt.Errorf("dump.path: %w", err)
		}
		on.WriteDump = s.Dumps.Replace
	}
	return d.Attach(ctx, on)
}

// OpenTables makes this instance's tables, which may grow into the memory that d leaves free.
func (s *Session) OpenTables(model models.Model, d device.Device, kernels string) (err error) {
	c := device.TablesConfig(s.Config, model, s.Mode)
	c.Kernels, c.DeviceMemory = kernels, d.Memory()[0].Reserved+d.FreeMemory()[0]
	s.Tables, err = sparse.Open(s.In, c, s.Config.MicroBatch)
	return err
}

// KeysOf returns a set's keys, or nil if it has none.
func KeysOf(set models.Dataset) sparse.Source {
	source, _ := set.(sparse.Source)
	return source
}

// Fill writes the chosen samples of a set into in. A program's Fill finds zeros, since whatever it
// left unwritten would otherwise depend on the layout and on restarts. The built-in sets write everything.
func (s *Session) Fill(in *device.Inputs, set models.Dataset) error {
	if s.Config.Model.Type == config.Custom {
		for _, a := range in.Batch {
			clear(a.Float32)
			clear(a.Int32)
		}
	}
	return set.Fill(in.Batch, in.Samples)
}

// LoadWeights gives every replica the weights in a file, which the leader alone
// passes. If the file has none of the tables, they stay empty.
func (s *Session) LoadWeights(ctx context.Context, d device.Device, path string, file *io.SectionReader) error {
	flat, weights := d.EmptyWeights()
	if s.Leader() {
		f, err := safetensors.NewFile(file, file.Size())
		if err != nil {
			return fault.Inputf("%s: %w", path, err)
		}
		dense := slices.DeleteFunc(slices.Clone(f.Tensors), func(e safetensors.Entry) bool { return s.Tables.Holds(e.Name) })
		if err := d.ReadWeights(path, f, dense, weights); err != nil {
			return err
		}
		if len(dense) == len(f.Tensors) {
			file = nil
		}
	}
	if err := collective.Broadcast(ctx, s.Peers, flat, 0); err != nil {
		return err
	}
	if err := s.Tables.Import(ctx, file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return d.SetWeights(weights)
}

// AgreeOnData says how the data was read, and stops a job whose instances have read different data.
func (s *Session) AgreeOnData(ctx context.Context, m models.Model) error {
	for _, note := range m.Notes {
		s.Note(note)
	}
	return s.In.Agree(ctx, Fingerprint("the training data", m.Train), Fingerprint("the test data", m.Test), Fingerprint("the validation data", m.Validation))
}

// Fingerprint identifies a data set, which may be nil.
func Fingerprint(name string, set models.Dataset) instance.Fingerprint {
	f := instance.Fingerprint{Name: name, Value: "absent", Source: PathOf(set)}
	if set != nil {
		f.Value = fmt.Sprint(set.Len(), " samples") // Checkpoints hold this text, so it cannot change.
	}
	if set, ok := set.(interface{ Fingerprint() string }); ok {
		f.Value += ", fingerprint " + set.Fingerprint()
	}
	return f
}

// PathOf returns the file that a built-in model's data came from, or "".
func PathOf(set models.Dataset) string {
	if file, ok := set.(interface{ Path() string }); ok {
		return file.Path()
	}
	return ""
}

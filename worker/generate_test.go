package worker

import (
	"encoding/binary"
	"strconv"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
)

func (r run) generate(g Generation) (string, error) {
	var text strings.Builder
	g.From = r.dir
	err := Generate(r.t.Context(), &text, g)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func TestGenerateAgreesWithTheDevice(t *testing.T) {
	// Barely trained weights make close calls, which a small error in the cache would turn.
	const context = 12
	r := mustRun(t, Request{Sets: []string{
		"model={type: gpt2, layers: 2, width: 24, heads: 3, context: 12}", "data.train=" + reference("train.txt"), "steps=30", "global_batch=8", "optimizer.lr=0.01",
	}})
	var samples, want string
	for seed := range uint64(20) {
		start := must.Get(r.generate(Generation{Prompt: "a", Tokens: 7, Temperature: 2, Seed: seed}))
		text := must.Get(r.generate(Generation{Prompt: start, Tokens: context + 1 - len(start)}))
		samples, want = samples+text[:context], want+strconv.Itoa(int(text[context]))+" "
	}
	got := ""
	for _, row := range mustRun(t, Request{Command: "infer", From: r.dir, Data: writeFile(t, "text", samples+"."), Sets: []string{"data.tokens=bytes"}}).predicted() {
		got += row + " "
	}
	if got != want || samples[:context] == samples[context:2*context] {
		t.Errorf("infer predicts %s, and generate %s, after %q", got, want, samples)
	}
}

func (r run) predicted() []string { return strings.Fields(r.read("predictions.csv"))[1:] }

func TestGenerateContinuesTokenIDsPastTheContext(t *testing.T) {
	var ids []byte
	for i := range 400 {
		ids = binary.LittleEndian.AppendUint16(ids, uint16(300+i%5))
	}
	r := mustRun(t, Request{Sets: []string{
		"model={type: gpt2, layers: 1, width: 16, heads: 2, context: 4}", "data.train=" + writeFile(t, "train.bin", string(ids)),
		"data.tokens=uint16", "steps=80", "optimizer.lr=0.01",
	}})
	if got := must.Get(r.generate(Generation{Prompt: "301 302", Tokens: 9})); got != "301 302 303 304 300 301 302 303 304 300 301" {
		t.Errorf("got %s", got)
	}
	for want, g := range map[string]Generation{"ids from 0 to 304": {Prompt: "hello"}, "--prompt TEXT": {}, "--temperature": {Prompt: "1", Temperature: -1}} {
		_, err := r.generate(g)
		refused(t, err, fault.Input, want)
	}
	_, err := run{t, "testdata/run-format-1"}.generate(Generation{Prompt: "a"})
	refused(t, err, fault.Input, "type mlp")
}

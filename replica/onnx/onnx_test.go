package onnx_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/onnx"
	"github.com/polaunch/polaunch/replica/optimizer"
)

func TestTheManualListsTheOperators(t *testing.T) {
	page, err := os.ReadFile("../../docs/onnx.md")
	must.Do(t, err)
	_, section, _ := strings.Cut(string(page), "| Kind | Operators |")
	table, _, _ := strings.Cut(section, "\n\n")
	var listed []string
	for _, match := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(table, -1) {
		listed = append(listed, match[1])
	}
	if slices.Sort(listed); !slices.Equal(listed, onnx.Operators()) {
		t.Errorf("the manual lists\n%v\nand the code has\n%v", listed, onnx.Operators())
	}
}

func smallNetwork() []byte {
	return model([]int{2, 6, 6},
		floats("conv.weight", 4, 2, 3, 3), floats("norm.weight", 4), floats("norm.bias", 4), floats("norm.running_mean", 4), floats("norm.running_var", 4),
		floats("out.weight", 3, 16), floats("half", 1), int64s("flat", []int{2}, 0, -1),
		node("a = Conv x conv.weight"), node("b = BatchNormalization a norm.weight norm.bias norm.running_mean norm.running_var"), node("c = Relu b"),
		node("d = MaxPool c", attribute("kernel_shape", 2, 2), attribute("strides", 2, 2)), node("e = Reshape d flat"), node("f = Mul e half"),
		node("y = Gemm f out.weight", attribute("transB", 1)))
}

func TestABadFileGetsAClearError(t *testing.T) {
	four, good := []int{4}, smallNetwork()
	deep := node("y = Relu x")
	for range 40 {
		deep = node("y = If x", nested(5, texts(1, "then_branch"), nested(6, deep)))
	}
	value := func(field protowire.Number, name string) []byte { return nested(field, texts(1, name)) }
	endless := nested(5, texts(1, "body"), nested(6, value(11, "i"), value(11, "on"), value(11, "v"), value(12, "on"), value(12, "v")))
	for want, content := range map[string][]byte{
		"not an ONNX model: it has no graph":   nil,
		"cut short":                            good[:len(good)/2],
		"zip archive":                          []byte("PK\x03\x04 a checkpoint"),
		"nested more than":                     model(four, deep),
		"opset 99":                             slices.Concat(good, nested(8, integers(2, 99))),
		"a cycle through Relu":                 model(four, node("a = Relu b"), node("b = Add a x"), node("y = Relu b")),
		"two nodes write":                      model(four, node("y = Relu x"), node("y = Tanh x")),
		`needs the tensor "w"`:                 model(four, node("y = Add x w")),
		`the inputs ["mask" "x"]`:              model(four, nested(11, texts(1, "mask")), node("y = Relu x")),
		"\n  GRU\n  TopK, and 1 more\n  my.Op": model(four, node("a = TopK x"), node("b = GRU a"), node("c = TopK b"), node("y = Op c", texts(7, "my")), node("unused = LSTM x")),
		`\x1b[2J`:                              model(four, node("y = \x1b[2J x")),
		"outside the model's folder":           model(four, external("w", "../w.data", 0, 4), node("y = Add x w")),
		`"/etc/hostname", outside`:             model(four, external("w", "/etc/hostname", 0, 4), node("y = Add x w")),
		"which must stay beside the model":     model(four, external("w", "net.onnx.data", 0, 4), node("y = Add x w")),
		"belongs to another model":             model(four, external("w", "net.onnx", 1<<40, 4), node("y = Add x w")),
		"is too large":                         model(four, external("w", "net.onnx", 0, 1<<31, 1<<31), node("y = Add x w")),
		"it has 16 bytes, and its shape [3]":   model(four, int64s("w", []int{3}, 1, 2), node("y = Add x w")),
		"is out of range":                      model(four, int64s("s", []int{3}, 1<<40, 2, 4), node("y = Expand x s")),
		"more than 2^27 elements":              model(four, int64s("n", nil, 1<<30), int64s("one", nil, 1), node("y = Range one n one")),
		"Add: shapes [2 4] and [3] do not":     model(four, floats("w", 3), node("y = Add x w")),
		"with its loops unrolled":              model(four, node("y = Loop   x", endless)),
		"needs a constant":                     model(four, node("s = Cast x", attribute("to", 7)), node("y = Reshape x s")),
	} {
		if _, _, err := build(content); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "net.onnx: ") {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestOpenStaysInTheFolderAndWithinItsLimit(t *testing.T) {
	outside, folder := filepath.Join(t.TempDir(), "secret"), t.TempDir()
	path := filepath.Join(folder, "net.onnx")
	must.Do(t, os.WriteFile(outside, make([]byte, 16), 0o600))
	must.Do(t, os.Symlink(outside, filepath.Join(folder, "link")))
	must.Do(t, os.WriteFile(path, model([]int{4}, external("w", "link", 0, 4), node("y = Add x w")), 0o600))
	if _, err := onnx.Open(path); err == nil || !strings.Contains(err.Error(), "escapes") {
		t.Errorf("a link out of the folder gave %v", err)
	}
	must.Do(t, os.Truncate(path, onnx.MaxFileBytes+1))
	if _, err := onnx.Open(path); err == nil || !strings.Contains(err.Error(), "may have at most 2.0 GiB") {
		t.Errorf("a huge file gave %v", err)
	}
}

// step trains for one step on ones, if the model compiles for a small device, and returns the weights.
func step(t *testing.T, y replica.Tensor) []replica.Weight {
	g, o := y.Graph(), replica.DefaultOptions()
	g.Minimize(y.Cast(replica.Float32).Tanh().Add(y.Cast(replica.Float32).Scale(0.1)).Mean(), optimizer.Config{Type: optimizer.SGD})
	o.TilesPerIPU = 1
	exe, err := replica.Compile(g, o)
	if err != nil {
		return nil
	}
	must.Do(t, exe.Attach(t.Context(), replica.Device{Threads: 1}))
	defer exe.Close()
	spec, n := exe.Inputs()["x"], 1
	for _, extent := range spec.Shape {
		n *= extent
	}
	if spec.DType == replica.Float32 && n < 1<<20 {
		x := make([]float32, n)
		for i := range x {
			x[i] = float32(i % 7)
		}
		_, _ = exe.Run(t.Context(), replica.Arrays{"x": {Float32: x}}) // An index may be out of range.
	}
	return exe.Weights()
}

func TestWithoutMetadataTensorsOfSeveralFloatsAreTrained(t *testing.T) {
	m, err := read(smallNetwork())
	must.Do(t, err)
	if err := m.Freeze("conv"); err == nil || !strings.Contains(err.Error(), "did you mean conv.*?") {
		t.Errorf("got %v", err)
	}
	must.Do(t, m.Freeze("conv.*"))
	before := m.StateDict(nil, 0)
	y := m.Build(replica.NewGraph().Input("x", replica.Float32, 2, 2, 6, 6))
	var changed []string
	for i, after := range m.StateDict(step(t, y), 1) {
		if !slices.Equal(after.Float32, before[i].Float32) {
			changed = append(changed, after.Name)
		}
	}
	if want := []string{"norm.weight", "norm.bias", "norm.running_mean", "norm.running_var", "out.weight"}; !slices.Equal(changed, want) || len(before) != 6 {
		t.Errorf("of %d tensors, %v changed, want %v", len(before), changed, want)
	}
}

func TestLogitsComeFromBeforeTheLastProbabilities(t *testing.T) {
	graph := func(scores int, lines ...string) []byte {
		nodes := [][]byte{floats("w", 4, scores), floats("v", scores, 3), floats("one", 1), node("s = MatMul x w"), int64s("last", []int{1}, -1), int64s("zero", nil, 0)}
		for _, line := range lines {
			line, axis, _ := strings.Cut(line, " along ")
			var attributes [][]byte
			if axis != "" {
				attributes = append(attributes, attribute("axis", int(axis[0]-'0')))
			}
			nodes = append(nodes, node(line, attributes...))
		}
		return model([]int{4}, nodes...)
	}
	trained := func(content []byte, build func(*onnx.Model, replica.Tensor) replica.Tensor) ([]replica.Weight, error) {
		y := build(must.Get(read(content)), replica.NewGraph().Input("x", replica.Float32, 2, 4).Scale(0.01))
		if err := y.Graph().Err(); err != nil {
			return nil, err
		}
		return step(t, y), nil
	}
	for _, c := range []struct {
		scores int
		lines  string
		want   string // an error, or "kept" if nothing is left out
	}{
		{3, "y = Softmax s", ""},
		{3, "y = LogSoftmax s", ""},
		{3, "p = Softmax s; y = Log p", ""},
		{3, "u = Unsqueeze s last; p = Softmax u along 1; y = Flatten p", ""},
		{3, "u = Transpose s; p = Softmax u along 0; y = Transpose p", ""},
		{1, "p = Sigmoid s; y = Squeeze p last", ""},
		{1, "p = Sigmoid s; y = Log p", ""},
		{3, "p = Softmax s; y = MatMul p v", "kept"},
		{3, "p = Sigmoid s; y = Mul p s", "kept"},
		{3, "y = Sigmoid s", "Sigmoid: the output, of shape [2 3], gives each class"},
		{3, "y = Softmax s along 0", "Softmax: it does not run across"},
		{1, "y = Softmax s", "Softmax: it does not run across"},
		{2, "p = Softmax s; y = Gather p zero along 1", "Softmax: the output is made from"},
		{3, "p = LogSoftmax s; y = Exp p", "LogSoftmax: the output is made from"},
		{3, "p = Softmax s; q = Sigmoid s; y = Mean p q", "the output is made from"},
		{3, "e = Exp s; total = ReduceSum e last; y = Div e total", "Div: the output is made from"},
		{1, "y = HardSigmoid s", "HardSigmoid: the output is made from"},
		{3, "y = ArgMax s along 1", "training needs scores"},
	} {
		content := graph(c.scores, strings.Split(c.lines, "; ")...)
		got, err := trained(content, (*onnx.Model).Logits)
		if c.want == "" {
			content = graph(c.scores, "y = Identity s")
		} else if c.want != "kept" {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %q", c.lines, err, c.want)
			}
			continue
		}
		if want := must.Get(trained(content, (*onnx.Model).Build)); err != nil || want == nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v and %v, want %v", c.lines, got, err, want)
		}
	}
}

func TestIndexRangesFollowEachColumnToItsTable(t *testing.T) {
	m := must.Get(read(model([]int{3}, floats("users", 7, 2), floats("items", 5, 2), int64s("first", nil, 0), int64s("last", nil, 2),
		node("ids = Cast x", attribute("to", 7)), node("user = Gather ids first", attribute("axis", 1)), node("item = Gather ids last", attribute("axis", 1)),
		node("u = Gather users user"), node("i = Gather items item"), node("y = Mul u i"))))
	if got, want := m.IndexRanges([]int{3}), []onnx.Range{{Low: -7, High: 7}, {Low: math.MinInt, High: math.MaxInt}, {Low: -5, High: 5}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// randomNode is a file with one operator, whose inputs and attributes are drawn without regard to its rules.
func randomNode(seed uint64) []byte {
	rng := rand.New(rand.NewPCG(seed, 0))
	some := func(n int, from ...int) (values []int) {
		for range n {
			values = append(values, from[rng.IntN(len(from))])
		}
		return values
	}
	small := []int{0, 0, 1, 1, 1, 1, 2, 2, 2, 3, -1, -1, -2, 7, 1 << 62, -1 << 63}
	n, rank := rng.IntN(5), rng.IntN(4)
	graph := [][]byte{
		floats("w", 2), node("v = Add x w"), floats("a", some(rank+1, 2)...), floats("b", some(rng.IntN(5), 0, 1, 2, 2, 2, 3)...),
		int64s("list", []int{n}, some(n, small...)...), int64s("number", nil, some(1, small...)...), int64s("pairs", []int{2, 1}, some(2, small...)...),
		node("truth = Less v w"), node("whole = Cast v", attribute("to", 7)),
	}
	inputs, operators := []string{"v", "v", "v", "w", "a", "a", "b", "list", "list", "number", "pairs", "truth", "whole", ""}, onnx.Operators()
	line := []string{"y", "y z", "z y"}[rng.IntN(8)/3%3*rng.IntN(2)] + " = " + operators[seed%uint64(len(operators))]
	for i := range some(1, 0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7)[0] {
		line += " " + inputs[rng.IntN(len(inputs))*min(i+rng.IntN(2), 1)]
	}
	attributes := [][]byte{
		nested(5, texts(1, "equation"), texts(4, []string{"...i,i", "ii->i", "ij,jk->ik", "...->", "a...b,b", "i->ii", "..i"}[rng.IntN(7)])),
		nested(5, texts(1, "mode"), texts(4, []string{"", "reflect", "wrap", "edge"}[rng.IntN(4)])),
		nested(5, texts(1, "auto_pad"), texts(4, []string{"", "SAME_LOWER"}[rng.IntN(2)])),
		attribute("kernel_shape", some(max(rank-1, 0), 1, 1, 2, 2, 0, 3)...),
	}
	for _, name := range strings.Fields(`axis axes perm pads strides dilations group ceil_mode to keepdims batch_dims split num_groups
		q_num_heads kv_num_heads num_heads is_causal rotary_embedding_dim interleaved count_include_pad transA reverse qk_matmul_output_mode`) {
		if rng.IntN(4) == 0 {
			attributes = append(attributes, attribute(name, some(rng.IntN(5), small...)...))
		}
	}
	return model(some(rank, 2), append(graph, node(line, attributes...))...)
}

func tryFile(t *testing.T, content []byte) (built bool) {
	m, y, err := build(content)
	if err == nil {
		m.StateDict(nil, 0)
		m.IndexRanges(m.Input().Sample)
		m.Logits(replica.NewGraph().Input("x", m.Input().DType, append([]int{2}, m.Input().Sample...)...))
		step(t, y)
	}
	return err == nil
}

func TestNoNodeCrashesTheImporterOrTheDevice(t *testing.T) {
	built := 0
	for seed := range uint64(8000) {
		if tryFile(t, randomNode(seed)) {
			built++
		}
	}
	if built < 800 {
		t.Errorf("only %d random nodes were valid", built)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(smallNetwork())
	f.Add(must.Get(os.ReadFile("testdata/mlp.onnx")))
	for seed := range uint64(len(onnx.Operators())) {
		f.Add(randomNode(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) { tryFile(t, content) })
}

func TestTheLargestIntegerIsExactAtAnyPrecision(t *testing.T) {
	const odd = 1<<24 + 1 // the first integer that float32 lacks
	_, y, err := build(model([]int{3}, int64s("offsets", []int{3}, 5, 7, odd), int64s("axes", []int{1}, 1),
		node("a = Cast x", attribute("to", 7)), node("b = Add a offsets"), node("y = ReduceMax b axes")))
	must.Do(t, err)
	y.Graph().Output("y", y)
	for _, precision := range []string{"float32", "bfloat16"} {
		o := replica.DefaultOptions()
		o.Precision = precision
		results := run(t, y.Graph(), o, 0, 0, 0, 1<<25, 0, 0)
		if got, want := results.Outputs["y"].Int32, []int32{odd, 1<<25 + 5}; !slices.Equal(got, want) {
			t.Errorf("in %s, the largest are %v, and should be %v", precision, got, want)
		}
	}
}

func TestSoftcapLeavesMaskedKeysOut(t *testing.T) {
	softcap := nested(5, texts(1, "softcap"), protowire.AppendFixed32(protowire.AppendTag(nil, 2, protowire.Fixed32Type), math.Float32bits(1)), integers(20, 1))
	_, y, err := build(model([]int{1, 2, 1}, node("y = Attention x x x", attribute("is_causal", 1), softcap)))
	must.Do(t, err)
	y.Graph().Output("y", y)
	results := run(t, y.Graph(), replica.DefaultOptions(), 1, 100, 2, -100)
	if got := results.Outputs["y"].Float32; got[0] != 1 || got[2] != 2 {
		t.Errorf("got %v; the first token of a sample should see only itself", got)
	}
}

func TestPowersAreExact(t *testing.T) {
	integers := node("n = Cast x", attribute("to", 7))
	for name, c := range map[string]struct {
		nodes [][]byte
		want  []float64
	}{
		"integers to a constant": {[][]byte{integers, int64s("e", nil, 17), node("y = Pow n e")}, []float64{129140163, -129140163, 0, 1, 131072, -1}},
		"integers to several":    {[][]byte{integers, int64s("e", []int{3}, 2, 19, -1), node("y = Pow n e")}, []float64{9, -1162261467, 0, 1, 524288, -1}},
		"integers to whole floats": {
			[][]byte{integers, int64s("i", []int{3}, 17, 16, 1), node("e = Cast i", attribute("to", 1)), node("y = Pow n e")},
			[]float64{129140163, 43046721, 0, 1, 65536, -1},
		},
		"integers to floats": {[][]byte{integers, node("y = Pow n x")}, []float64{27, 0, 1, 1, 4, -1}},
		"negative floats":    {[][]byte{int64s("e", []int{3}, 2, 3, 0), node("y = Pow x e")}, []float64{9, -27, 1, 1, 8, 1}},
	} {
		_, y, err := build(model([]int{3}, c.nodes...))
		must.Do(t, err)
		y.Graph().Output("y", y)
		results := run(t, y.Graph(), replica.DefaultOptions(), 3, -3, 0, 1, 2, -1)
		got := results.Outputs["y"]
		if !slices.EqualFunc(got.Int32, c.want, func(a int32, b float64) bool { return float64(a) == b }) &&
			!slices.EqualFunc(got.Float32, c.want, func(a float32, b float64) bool { return float64(a) == b }) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

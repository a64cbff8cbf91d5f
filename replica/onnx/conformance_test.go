package onnx

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
	"github.com/polaunch/polaunch/replica/onnx/internal/format"
)

// nodeTests returns the folders of the operator tests that come with the onnx package.
func nodeTests(t testing.TB) []string {
	t.Helper()
	out, err := exec.Command(testenv.Python(t), "-c", "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])").Output()
	if err != nil {
		testenv.Missing(t, "the Python package onnx")
	}
	folders, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(out)), "backend/test/data/node/*"))
	must.Do(t, err)
	return folders
}

// outsideTheManual has the tests of what docs/onnx.md says is not supported, by the start of their names.
var outsideTheManual = []string{
	"test_maxpool_with_argmax",               // the indices of a pool
	"test_scatternd_add", "test_scatternd_m", // reductions
	"test_training_dropout", "test_bernoulli", // they expect NumPy's random numbers
	"test_batchnorm_epsilon_training_mode", "test_batchnorm_example_training_mode", // the graph decides on training, and not the node
	// Up to onnx 1.21 these expect softcap after the mask, which the specification has since corrected.
	"test_attention_3d_with_past_and_present_qk_matmul_bias", "test_attention_3d_with_past_and_present_qk_matmul_softcap",
	"test_attention_4d_with_past_and_present_qk_matmul_bias", "test_attention_4d_with_qk_matmul_bias", "test_attention_4d_with_qk_matmul_softcap",
}

type nodeTest struct {
	*Model
	inputs, outputs []*format.Tensor
}

// loadNodeTest is false for a test of an operator or a type that we do not claim.
func loadNodeTest(t *testing.T, folder string) (c nodeTest, claimed bool) {
	data, err := os.ReadFile(filepath.Join(folder, "model.onnx"))
	must.Do(t, err)
	file, err := format.Decode(data)
	must.Do(t, err)
	isClaimed := func(v *format.ValueInfo) bool {
		return slices.Contains([]format.DataType{format.Float32, format.Float64, format.Int32, format.Int64, format.Bool}, v.Type)
	}
	if checkOperators(file.Graph) != nil || slices.ContainsFunc(slices.Concat(file.Graph.Inputs, file.Graph.Outputs), func(v *format.ValueInfo) bool { return !isClaimed(v) }) {
		return c, false
	}
	read := func(kind string, count int) (tensors []*format.Tensor) {
		for i := range count {
			data, err := os.ReadFile(filepath.Join(folder, "test_data_set_0", fmt.Sprintf("%s_%d.pb", kind, i)))
			must.Do(t, err)
			tensor, err := format.DecodeTensor(data)
			must.Do(t, err)
			tensors = append(tensors, tensor)
		}
		return tensors
	}
	c = nodeTest{&Model{path: filepath.Base(folder), file: file}, read("input", len(file.Graph.Inputs)), read("output", len(file.Graph.Outputs))}
	must.Do(t, c.prepare(nil))
	return c, true
}

// run gives the device the inputs whose bit is set, and makes the others constants.
func (c nodeTest) run(t *testing.T, onDevice int) error {
	g, arrays := replica.NewGraph(), replica.Arrays{}
	var computed []*format.Tensor // The device holds no empty tensor, so of those only the shape is checked.
	tr := c.newTranslator()
	err := expr.Catch(func() {
		for i, in := range c.inputs {
			name := c.file.Graph.Inputs[i].Name
			if tr.values[name] = tr.constant(in); onDevice>>i&1 == 0 || in.Len() == 0 {
				continue
			}
			dtype, a := replica.Float32, replica.Array{Float32: in.Floats()}
			if !in.Type.IsFloat() {
				dtype, a = replica.Int32, replica.Array{}
				for j := range in.Len() {
					a.Int32 = append(a.Int32, int32(in.At(j)))
				}
			}
			arrays[name] = a
			tr.values[name] = tr.b.Input(g.Input(name, dtype, in.Shape...), typeOf(in.Type), append(slices.Clone(in.Shape), 1)[0])
		}
		var outputs []*value
		for i, v := range tr.graph(c.file.Graph) {
			want := c.outputs[i]
			expr.Require(slices.Equal(v.Shape, want.Shape) && v.Type == typeOf(want.Type), "output %d is %v, want %v", i, v, want.Shape)
			if v.Len() > 0 {
				outputs, computed = append(outputs, v), append(computed, want)
			}
		}
		for i, tensor := range tr.b.Emit(g, outputs...) {
			g.Output(fmt.Sprint(i), tensor)
		}
	})
	if err != nil || computed == nil {
		return err
	}
	exe, err := replica.Compile(g, replica.DefaultOptions())
	if err != nil {
		return err
	}
	must.Do(t, exe.Attach(t.Context(), replica.Device{Threads: 1}))
	defer exe.Close()
	results, err := exe.Run(t.Context(), arrays)
	for i := 0; err == nil && i < len(computed); i++ {
		err = compare(results.Outputs[fmt.Sprint(i)], computed[i])
	}
	return err
}

// compare has the relative tolerance of ONNX's own runner. The absolute one is 1e-6, where that has 1e-7.
func compare(got replica.Array, want *format.Tensor) error {
	numbers := got.Float32
	for _, n := range got.Int32 {
		numbers = append(numbers, float32(n))
	}
	if len(numbers) != want.Len() {
		return errors.New("the sizes differ")
	}
	for i, x := range numbers {
		if g, w := float64(x), want.At(i); g != w && !(math.IsNaN(g) && math.IsNaN(w)) && !(math.Abs(g-w) <= 1e-6+1e-3*math.Abs(w) && !math.IsInf(w, 0)) {
			return fmt.Errorf("element %d of %s is %v, want %v", i, want.Name, g, w)
		}
	}
	return nil
}

// Each test runs with constant inputs, with each input alone on the device, and with all there that may be.
func TestONNXsOwnOperatorTests(t *testing.T) {
	passed, untested := 0, rules()
	for _, folder := range nodeTests(t) {
		c, claimed := loadNodeTest(t, folder)
		name := filepath.Base(folder)
		if !claimed || slices.ContainsFunc(outsideTheManual, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			continue
		}
		free := 0
		err := c.run(t, 0)
		for i := 0; err == nil && i < len(c.inputs); i++ {
			if err = c.run(t, 1<<i); err == nil {
				free |= 1 << i
			} else if strings.Contains(err.Error(), "needs a constant") {
				err = nil
			}
		}
		if err == nil {
			err = c.run(t, free)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		passed++
		for _, n := range allNodes(c.file.Graph) {
			delete(untested, n.Op)
		}
	}
	t.Logf("%d tests passed", passed)
	// ONNX tests these only with random numbers, or with a sequence as an input or a result. The tests with PyTorch have them.
	for _, op := range []string{"RandomUniformLike", "ConcatFromSequence", "SequenceAt", "SequenceEmpty", "SequenceInsert", "SplitToSequence"} {
		delete(untested, op)
	}
	for op := range untested {
		t.Errorf("no test of %s ran", op)
	}
}

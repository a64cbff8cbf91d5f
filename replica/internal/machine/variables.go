package machine

import (
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// Variable returns the memory of the program's i'th variable.
func (m *Machine) Variable(i int) []float32 { return m.slots[m.p.Variables[i].Value][0] }

// variableToSet is Variable for writing.
func (m *Machine) variableToSet(i int) []float32 {
	if n, trained := m.weightOf[i]; trained && &m.Updater.WeightsToSet(n)[0] != &m.Variable(i)[0] {
		m.findWeights()
	}
	return m.Variable(i)
}

// findWeights follows the weights to where the optimizer now has them.
func (m *Machine) findWeights() {
	for i, n := range m.weightOf {
		m.slots[m.p.Variables[i].Value][0] = m.Updater.Weights(n)
	}
}

// SetVariable copies values in, rounded to the variable's type.
func (m *Machine) SetVariable(i int, values []float32) {
	data := m.variableToSet(i)
	copy(data, values)
	if dtype := m.p.Values[m.p.Variables[i].Value].DType; dtype.Half() {
		m.cfg.Kernels.Round(data, data, m.nearest(dtype))
	}
}

// GroupOf gives the group of the i'th variable that this replica belongs to.
func (m *Machine) GroupOf(i int) int {
	group, _ := m.p.Variables[i].Group.Of(m.cfg.Group.Rank(), m.cfg.Group.Size())
	return group
}

func (m *Machine) initialize(i int, seed uint64) {
	v, data := m.p.Variables[i], m.variableToSet(i)
	stream := random.New(seed, random.Init, 0, random.ID(m.p.Values[v.Value].Name))
	first := uint64(m.GroupOf(i) * len(data))
	switch v.Init.Distribution {
	case ir.Filled:
		ops.Fill(data, v.Init.A)
	case ir.Normal:
		stream.FillNormal(data, first, 0, v.Init.A)
	case ir.Uniform:
		stream.FillUniform(data, first, v.Init.A, v.Init.B)
	case ir.Loaded:
		clear(data[copy(data, v.Init.Values):])
	case ir.Listed:
		for n, bits := range v.Init.Bits {
			data[n] = math.Float32frombits(bits)
		}
	}
	m.SetVariable(i, data)
}

// nearest is the plain rounding to a half type.
func (m *Machine) nearest(dtype ir.DType) kernel.Rounding {
	return ops.Format(dtype).OnDevice(m.cfg.NaNOnOverflow)
}

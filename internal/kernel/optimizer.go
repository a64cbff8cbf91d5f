package kernel

// The state of a weight whose gradient stays zero decays for ever, and would
// end among the denormals, which some CPUs handle a hundred times slower. So
// state below these magnitudes becomes zero. Averages of gradients get the
// higher floor, since they are still to be multiplied by a learning rate.
const (
	gradientFloor = 0x1p-100
	squareFloor   = 0x1p-126
)

func flush(x, floor float32) float32 {
	if abs(x) < floor {
		return 0
	}
	return x
}

// SGD is one step of stochastic gradient descent:
//
//	u = GradScale*g + L2*w
//	v = Momentum*v + Gain*u
//	w -= GradRate*u + VelocityRate*v
//
// Plain momentum has GradRate = 0 and VelocityRate = lr; Nesterov's has
// GradRate = lr and VelocityRate = lr*Momentum. Gain is 1 - dampening, or 1 in
// the first step. To store v scaled by c, multiply Gain and divide VelocityRate by c.
type SGD struct {
	GradScale, L2          float32
	Momentum, Gain         float32
	GradRate, VelocityRate float32
}

// SGD updates the weights w and the velocity v from the gradient g. With a nil
// v there is no momentum, and the step is w -= GradRate*u.
func (s Set) SGD(w, g, v []float32, p SGD) {
	if v == nil {
		for i := vecPlainSGD(s, w, g, &p); i < len(w); i++ {
			w[i] -= float32(p.GradRate * blend(p.GradScale, g[i], p.L2, w[i]))
		}
		return
	}
	for i := vecSGD(s, w, g, v, &p); i < len(w); i++ {
		u := blend(p.GradScale, g[i], p.L2, w[i])
		v[i] = flush(blend(p.Momentum, v[i], p.Gain, u), gradientFloor)
		w[i] -= blend(p.GradRate, u, p.VelocityRate, v[i])
	}
}

// Adam is one step of Adam and its relatives:
//
//	u = GradScale*g + L2*w
//	m = Beta1*m + Gain1*u
//	v = Beta2*v + Gain2*u²
//	y = Rate*m / (RootScale*√v + Eps) + Decay*w
//
// Gain is 1 - Beta, computed in float64: in float32, 1 - 0.999 is off by a
// part in 10^5. With bias corrections c1 = 1 - Beta1^t and c2 = 1 - Beta2^t:
//
//	           Rate        RootScale  L2  Decay
//	Adam       lr/c1       1/√c2      λ   0
//	AdamW      lr/c1       1/√c2      0   lr*λ
//	LAMB       1/c1        1/√c2      0   λ
//	lazy Adam  lr*√c2/c1   1          0   0
type Adam struct {
	GradScale, L2        float32
	Beta1, Gain1         float32
	Beta2, Gain2         float32
	Rate, RootScale, Eps float32
	Decay                float32
}

// Adam updates the moments m and v from the gradient g, and sets w -= y.
func (s Set) Adam(w, g, m, v []float32, p Adam) {
	for i := vecAdam(s, w, g, m, v, &p); i < len(w); i++ {
		w[i] -= p.direction(w[i], g[i], &m[i], &v[i])
	}
}

// AdamDirection updates the moments and stores y, leaving w alone: LAMB needs
// y's norm before it can step.
func (s Set) AdamDirection(y, w, g, m, v []float32, p Adam) {
	for i := vecAdamDirection(s, y, w, g, m, v, &p); i < len(y); i++ {
		y[i] = p.direction(w[i], g[i], &m[i], &v[i])
	}
}

func (p *Adam) direction(w, g float32, m, v *float32) float32 {
	u := blend(p.GradScale, g, p.L2, w)
	*m = flush(blend(p.Beta1, *m, p.Gain1, u), gradientFloor)
	*v = flush(blend(p.Beta2, *v, p.Gain2, u*u), squareFloor)
	return mulAdd(p.Decay, w, p.Rate**m/mulAdd(p.RootScale, sqrt(*v), p.Eps))
}

// RMSProp is one step of RMSProp or Adagrad:
//
//	u = GradScale*g + L2*w
//	square = Alpha*square + Gain*u²
//	mean = Alpha*mean + Gain*u
//	b = Momentum*b + InnerRate*u / (√(square - mean² + InnerEps) + Eps)
//	w -= Rate*b
//
// PyTorch's form has InnerRate = 1, InnerEps = 0 and Rate = lr. TensorFlow's
// has InnerRate = lr, Eps = 0 and Rate = 1. Gain is 1 - Alpha, except in
// Adagrad, where both are 1.
type RMSProp struct {
	GradScale, L2       float32
	Alpha, Gain         float32
	InnerRate, InnerEps float32
	Eps, Momentum, Rate float32
}

// RMSProp updates the weights w and their state from the gradient g. A nil
// mean (not centered) or b (no momentum) counts as zero.
func (s Set) RMSProp(w, g, square, mean, b []float32, p RMSProp) {
	const block = 256
	for lo := 0; lo < len(w); lo += block {
		var noMean, noMomentum [block]float32
		blockMean, blockB := noMean[:], noMomentum[:]
		var meanGain float32
		if mean != nil {
			blockMean, meanGain = mean[lo:], p.Gain
		}
		if b != nil {
			blockB = b[lo:]
		}
		s.rmsProp(w[lo:min(lo+block, len(w))], g[lo:], square[lo:], blockMean, blockB, &p, meanGain)
	}
}

func (s Set) rmsProp(w, g, square, mean, b []float32, p *RMSProp, meanGain float32) {
	for i := vecRMSProp(s, w, g, square, mean, b, p, meanGain); i < len(w); i++ {
		u := blend(p.GradScale, g[i], p.L2, w[i])
		square[i] = flush(blend(p.Alpha, square[i], p.Gain, u*u), squareFloor)
		mean[i] = flush(blend(p.Alpha, mean[i], meanGain, u), gradientFloor)
		// Under a steady gradient, rounding can take the variance below zero.
		variance := relu(square[i] - float32(mean[i]*mean[i]))
		b[i] = flush(mulAdd(p.Momentum, b[i], p.InnerRate*u/(sqrt(variance+p.InnerEps)+p.Eps)), gradientFloor)
		w[i] -= float32(p.Rate * b[i])
	}
}

// blend returns a*x + b*y with three roundings.
func blend(a, x, b, y float32) float32 { return float32(a*x) + float32(b*y) }

package kernel

// The passes of batch normalisation. Each works on a span of elements, and takes its
// coefficients and its running sums as slices with an entry for each element of the span.

// Moments adds x - mean to sums, and its square to squares.
func (s Set) Moments(x, sums, squares, mean []float32) {
	for i := vecMoments(s, x, sums, squares, mean); i < len(x); i++ {
		d := x[i] - mean[i]
		sums[i], squares[i] = sums[i]+d, mulAdd(d, d, squares[i])
	}
}

// An Affine is the map y = max((x - Mean)*Scale + Bias, Floor). A Floor of 0 fuses a ReLU, and -Inf nothing.
type Affine struct {
	Mean, Scale, Bias []float32
	Floor             float32
}

// passed returns the gradient of element i before the floor, given its deviation from the mean.
func (a *Affine) passed(i int, d, dy float32) float32 {
	if mulAdd(d, a.Scale[i], a.Bias[i]) <= a.Floor {
		return 0
	}
	return dy
}

// BatchNorm applies the map.
func (s Set) BatchNorm(y, x []float32, a *Affine) {
	for i := vecBatchNorm(s, y, x, a.Mean, a.Scale, a.Bias, a.Floor); i < len(y); i++ {
		if y[i] = mulAdd(x[i]-a.Mean[i], a.Scale[i], a.Bias[i]); y[i] < a.Floor {
			y[i] = a.Floor
		}
	}
}

// BatchNormSums adds the gradient before the floor to sums, and its product with x - Mean to products.
func (s Set) BatchNormSums(dy, x, sums, products []float32, a *Affine) {
	for i := vecBatchNormSums(s, dy, x, sums, products, a.Mean, a.Scale, a.Bias, a.Floor); i < len(dy); i++ {
		d := x[i] - a.Mean[i]
		g := a.passed(i, d, dy[i])
		sums[i], products[i] = sums[i]+g, mulAdd(g, d, products[i])
	}
}

// BatchNormGrad sets dx to Scale times the gradient before the floor, less a line in x - Mean.
func (s Set) BatchNormGrad(dx, dy, x, intercept, slope []float32, a *Affine) {
	for i := vecBatchNormGrad(s, dx, dy, x, intercept, slope, a.Mean, a.Scale, a.Bias, a.Floor); i < len(dx); i++ {
		d := x[i] - a.Mean[i]
		dx[i] = (a.passed(i, d, dy[i]) - mulAdd(d, slope[i], intercept[i])) * a.Scale[i]
	}
}

package kernel

// Layer normalisation, for one row at a time.

// LayerNorm sets y = (x - mean)*scale*gain + bias, where scale is
// 1/√(variance + eps).
func (s Set) LayerNorm(y, x, gain, bias []float32, eps float32) (mean, scale float32) {
	n := len(y)
	x = x[:n]
	mean = s.Sum(x) / float32(n)
	done, sum := vecDeviations(s, x, mean)
	sum = fold(done, sum, n, func(i int) float32 { return (x[i] - mean) * (x[i] - mean) })
	scale = 1 / sqrt(sum/float32(n)+eps)
	for i := vecLayerNorm(s, y, x, gain, bias, mean, scale); i < n; i++ {
		y[i] = mulAdd((x[i]-mean)*scale, gain[i], bias[i])
	}
	return mean, scale
}

// LayerNormGrad sets dx to the gradient of LayerNorm's input x, given the mean
// and scale that it returned.
func (s Set) LayerNormGrad(dx, dy, x, gain []float32, mean, scale float32) {
	s.normGrad(dx, dy, x, gain, mean, scale, s.Dot(dy[:len(dx)], gain)/float32(len(dx)))
}

// RMSNorm sets y = x*scale*gain, where scale is 1/√(mean square + eps).
func (s Set) RMSNorm(y, x, gain []float32, eps float32) (scale float32) {
	scale = 1 / sqrt(s.Dot(x[:len(y)], x)/float32(len(y))+eps)
	for i := vecRMSNorm(s, y, x, gain, scale); i < len(y); i++ {
		y[i] = x[i] * scale * gain[i]
	}
	return scale
}

// RMSNormGrad is [Set.LayerNormGrad] for RMSNorm.
func (s Set) RMSNormGrad(dx, dy, x, gain []float32, scale float32) {
	s.normGrad(dx, dy, x, gain, 0, scale, 0)
}

func (s Set) normGrad(dx, dy, x, gain []float32, mean, scale, intercept float32) {
	n := len(dx)
	dy = dy[:n]
	done, sum := vecLayerNormSlope(s, dy, x, gain, mean)
	sum = fold(done, sum, n, func(i int) float32 { return dy[i] * gain[i] * (x[i] - mean) })
	slope := sum / float32(n) * scale * scale
	for i := vecLayerNormGrad(s, dx, dy, x, gain, mean, scale, intercept, slope); i < n; i++ {
		dx[i] = (float32(dy[i]*gain[i]) - mulAdd(x[i]-mean, slope, intercept)) * scale
	}
}

// LayerNormGainGrad adds one row's share, dy * (x - mean)*scale, to dgain.
func (s Set) LayerNormGainGrad(dgain, dy, x []float32, mean, scale float32) {
	for i := vecLayerNormGainGrad(s, dgain, dy, x, mean, scale); i < len(dgain); i++ {
		dgain[i] = mulAdd((x[i]-mean)*scale, dy[i], dgain[i])
	}
}

package kernel

// A normalisation's statistics are two numbers for each row: its mean, and its scale 1/√(variance + eps).
// The length of a row is that of the gain.

// LayerNorm sets each row of y to (x - mean)*scale*gain + bias, and sets the statistics.
func (s Set) LayerNorm(y, stats, x, gain, bias []float32, eps float32) {
	var means, scales [mostRowsAtOnce]float32
	for n := len(gain); len(y) > 0; {
		rows := 1
		if s.takesRows(n) {
			rows = min(rowsAtOnce(n), len(y)/n)
			vecSumRows(s, rows, n, x, means[:])
			for i := range rows {
				means[i] /= float32(n)
			}
			vecDeviationsRows(s, rows, n, x, means[:], scales[:])
			for i := range rows {
				scales[i] = 1 / sqrt(scales[i]/float32(n)+eps)
			}
			vecLayerNormRows(s, rows, n, y, x, gain, bias, means[:], scales[:])
		} else {
			means[0], scales[0] = s.layerNormRow(y[:n], x[:n], gain, bias, eps)
		}
		for i := range rows {
			stats[2*i], stats[2*i+1] = means[i], scales[i]
		}
		y, stats, x = y[rows*n:], stats[2*rows:], x[rows*n:]
	}
}

func (s Set) layerNormRow(y, x, gain, bias []float32, eps float32) (mean, scale float32) {
	n := len(y)
	mean = s.Sum(x) / float32(n)
	done, sum := vecDeviations(s, x, mean)
	sum = fold(done, sum, n, func(i int) float32 { return (x[i] - mean) * (x[i] - mean) })
	scale = 1 / sqrt(sum/float32(n)+eps)
	for i := vecLayerNorm(s, y, x, gain, bias, mean, scale); i < n; i++ {
		y[i] = mulAdd((x[i]-mean)*scale, gain[i], bias[i])
	}
	return mean, scale
}

// RMSNorm sets one row, y = x*scale*gain, where scale is 1/√(mean square + eps). Its mean counts as 0.
func (s Set) RMSNorm(y, x, gain []float32, eps float32) (scale float32) {
	scale = 1 / sqrt(s.Dot(x[:len(y)], x)/float32(len(y))+eps)
	for i := vecRMSNorm(s, y, x, gain, scale); i < len(y); i++ {
		y[i] = x[i] * scale * gain[i]
	}
	return scale
}

// NormGrad sets dx to the gradient of x, the input of [Set.LayerNorm] if centered, and otherwise of [Set.RMSNorm].
func (s Set) NormGrad(dx, dy, x, stats, gain []float32, centered bool) {
	var means, scales, intercepts, slopes [mostRowsAtOnce]float32
	for n := len(gain); len(dx) > 0; {
		rows := 1
		if s.takesRows(n) {
			rows = min(rowsAtOnce(n), len(dx)/n)
			if centered {
				vecLayerNormInterceptRows(s, rows, n, dy, gain, intercepts[:])
			}
			splitStats(means[:rows], scales[:], stats)
			vecLayerNormSlopeRows(s, rows, n, dy, x, gain, means[:], slopes[:])
			for i := range rows {
				intercepts[i] /= float32(n)
				slopes[i] = slopes[i] / float32(n) * scales[i] * scales[i]
			}
			vecLayerNormGradRows(s, rows, n, dx, dy, x, gain, means[:], scales[:], intercepts[:], slopes[:])
		} else {
			s.normGradRow(dx[:n], dy[:n], x, gain, stats[0], stats[1], centered)
		}
		dx, dy, x, stats = dx[rows*n:], dy[rows*n:], x[rows*n:], stats[2*rows:]
	}
}

func (s Set) normGradRow(dx, dy, x, gain []float32, mean, scale float32, centered bool) {
	n, intercept := len(dx), float32(0)
	if centered {
		done, sum := vecLayerNormIntercept(s, dy, gain)
		intercept = fold(done, sum, n, func(i int) float32 { return dy[i] * gain[i] }) / float32(n)
	}
	done, sum := vecLayerNormSlope(s, dy, x, gain, mean)
	sum = fold(done, sum, n, func(i int) float32 { return dy[i] * gain[i] * (x[i] - mean) })
	slope := sum / float32(n) * scale * scale
	for i := vecLayerNormGrad(s, dx, dy, x, gain, mean, scale, intercept, slope); i < n; i++ {
		dx[i] = (float32(dy[i]*gain[i]) - mulAdd(x[i]-mean, slope, intercept)) * scale
	}
}

// NormGainGrad adds each row's share, dy * (x - mean)*scale, to dgain, in order.
func (s Set) NormGainGrad(dgain, dy, x, stats []float32) {
	var means, scales [mostRowsAtOnce]float32
	for n := len(dgain); len(dy) > 0; {
		rows := 1
		if s.takesRows(n) {
			rows = min(rowsAtOnce(n), len(dy)/n)
			splitStats(means[:rows], scales[:], stats)
			vecLayerNormGainGradRows(s, rows, n, dgain, dy, x, means[:], scales[:])
		} else {
			mean, scale := stats[0], stats[1]
			for i := vecLayerNormGainGrad(s, dgain, dy, x, mean, scale); i < n; i++ {
				dgain[i] = mulAdd((x[i]-mean)*scale, dy[i], dgain[i])
			}
		}
		dy, x, stats = dy[rows*n:], x[rows*n:], stats[2*rows:]
	}
}

func splitStats(means, scales, stats []float32) {
	for i := range means {
		means[i], scales[i] = stats[2*i], stats[2*i+1]
	}
}

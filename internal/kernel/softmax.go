package kernel

// Softmax sets each row of y to total * softmax(x*scale), for a positive scale.
func (s Set) Softmax(y, x []float32, cols int, scale, total float32) {
	var tops, sums [mostRowsAtOnce]float32
	for len(y) > 0 {
		rows := min(rowsAtOnce(cols), len(y)/cols)
		part, factors := y[:rows*cols], sums[:rows]
		s.ExpSums(part, x, tops[:rows], factors, scale)
		for i, sum := range factors {
			factors[i] = total / sum
		}
		if s.takesRows(cols) {
			vecScaleRows(s, rows, cols, part, part, factors)
		} else {
			for i, factor := range factors {
				s.Scale(part[i*cols:][:cols], part[i*cols:], factor)
			}
		}
		y, x = y[len(part):], x[len(part):]
	}
}

// ExpSums is the start of a softmax, for as many rows as there are tops. For each it sets top to
// the [Set.Greatest] of x, y = e^(x*scale - top*scale), and sum to Σy.
func (s Set) ExpSums(y, x, tops, sums []float32, scale float32) {
	cols := len(y) / len(tops)
	x, sums = x[:len(y)], sums[:len(tops)]
	switch {
	case s.takesRows(cols):
		vecGreatestRows(s, len(tops), cols, x, tops)
		for i := range tops {
			tops[i] += 0              // as in Greatest, -0 becomes +0
			sums[i] = tops[i] * scale // the shift, which the row's sum replaces
		}
		vecExpSumRows(s, len(tops), cols, y, x, scale, sums, sums)
	case cols < group: // Only together do these rows fill a vector.
		for i := range tops {
			tops[i] = s.Greatest(x[i*cols:][:cols])
			for j := i * cols; j < (i+1)*cols; j++ {
				y[j] = float32(x[j]*scale) - float32(tops[i]*scale)
			}
		}
		s.expSum(y, y, 1, 0)
		for i := range sums {
			sums[i] = s.Sum(y[i*cols:][:cols])
		}
	default:
		for i := range tops {
			tops[i] = s.Greatest(x[i*cols:][:cols])
			sums[i] = s.expSum(y[i*cols:][:cols], x[i*cols:], scale, tops[i]*scale)
		}
	}
}

// expSum sets y = e^(x*scale - shift) and returns Σy. No exponent may be above 88. Terms under
// e^-64 become 0, so that the products they later enter do not become denormal.
func (s Set) expSum(y, x []float32, scale, shift float32) float32 {
	done, sum := vecExpSum(s, y, x, scale, shift)
	return fold(done, sum, len(y), func(i int) float32 {
		if power := float32(x[i]*scale) - shift; power < -64 {
			y[i] = 0
		} else {
			y[i] = exp(power)
		}
		return y[i]
	})
}

// SoftmaxGrad sets each row of dx to y * (dy - Σ y*dy) * scale, the gradient of y = softmax(x*scale).
func (s Set) SoftmaxGrad(dx, dy, y []float32, cols int, scale float32) {
	var dots [mostRowsAtOnce]float32
	for len(dx) > 0 {
		n := cols
		if s.takesRows(cols) {
			n = min(rowsAtOnce(cols)*cols, len(dx))
			vecDotRows(s, n/cols, cols, y, dy, dots[:])
			vecSoftmaxGradRows(s, n/cols, cols, dx, dy, y, dots[:], scale)
		} else {
			dot := s.Dot(y[:n], dy)
			for i := vecSoftmaxGrad(s, dx[:n], dy, y, dot, scale); i < n; i++ {
				dx[i] = y[i] * (dy[i] - dot) * scale
			}
		}
		dx, dy, y = dx[n:], dy[n:], y[n:]
	}
}

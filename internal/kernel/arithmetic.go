package kernel

import "math"

// Add sets dst = a + b.
func (s Set) Add(dst, a, b []float32) {
	for i := vecAdd(s, dst, a, b); i < len(dst); i++ {
		dst[i] = a[i] + b[i]
	}
}

// Sub sets dst = a - b.
func (s Set) Sub(dst, a, b []float32) {
	for i := vecSub(s, dst, a, b); i < len(dst); i++ {
		dst[i] = a[i] - b[i]
	}
}

// Mul sets dst = a * b.
func (s Set) Mul(dst, a, b []float32) {
	for i := vecMul(s, dst, a, b); i < len(dst); i++ {
		dst[i] = a[i] * b[i]
	}
}

// Div sets dst = a / b.
func (s Set) Div(dst, a, b []float32) {
	for i := vecDiv(s, dst, a, b); i < len(dst); i++ {
		dst[i] = a[i] / b[i]
	}
}

// Min sets dst = min(a, b). As with Go's min, a NaN wins and -0 is below +0.
func (s Set) Min(dst, a, b []float32) {
	for i := vecMin(s, dst, a, b); i < len(dst); i++ {
		dst[i] = min(a[i], b[i])
	}
}

// Max sets dst = max(a, b). As with Go's max, a NaN wins and +0 is above -0.
func (s Set) Max(dst, a, b []float32) {
	for i := vecMax(s, dst, a, b); i < len(dst); i++ {
		dst[i] = max(a[i], b[i])
	}
}

// Scale sets dst = x * factor.
func (s Set) Scale(dst, x []float32, factor float32) {
	for i := vecScale(s, dst, x, factor); i < len(dst); i++ {
		dst[i] = x[i] * factor
	}
}

// DivScalar sets dst = x / divisor, by a true division.
func (s Set) DivScalar(dst, x []float32, divisor float32) {
	for i := vecDivScalar(s, dst, x, divisor); i < len(dst); i++ {
		dst[i] = x[i] / divisor
	}
}

// DivBytes is [Set.DivScalar] for whole numbers, such as pixels.
func (s Set) DivBytes(dst []float32, x []byte, divisor float32) {
	for i := vecDivBytes(s, dst, x, divisor); i < len(dst); i++ {
		dst[i] = float32(x[i]) / divisor
	}
}

// AddScaled sets dst = a + b*factor.
func (s Set) AddScaled(dst, a, b []float32, factor float32) {
	for i := vecAddScaled(s, dst, a, b, factor); i < len(dst); i++ {
		dst[i] = a[i] + float32(b[i]*factor)
	}
}

// MulAdd sets dst = a*b + c.
func (s Set) MulAdd(dst, a, b, c []float32) {
	for i := vecMulAdd(s, dst, a, b, c); i < len(dst); i++ {
		dst[i] = mulAdd(a[i], b[i], c[i])
	}
}

// AddProducts sets dst = a*b + c*d.
func (s Set) AddProducts(dst, a, b, c, d []float32) {
	for i := vecAddProducts(s, dst, a, b, c, d); i < len(dst); i++ {
		dst[i] = blend(a[i], b[i], c[i], d[i])
	}
}

// MaxGrad moves dy into dx where x equals the maximum y. It leaves zeros in dy there,
// so that of several candidates x, the first that wins takes all.
func (s Set) MaxGrad(dx, dy, x, y []float32) {
	for i := vecMaxGrad(s, dx, dy, x, y); i < len(dx); i++ {
		var won float32
		if x[i] == y[i] {
			won, dy[i] = dy[i], 0
		}
		dx[i] += won
	}
}

// Sqrt sets dst = √x.
func (s Set) Sqrt(dst, x []float32) {
	for i := vecSqrt(s, dst, x); i < len(dst); i++ {
		dst[i] = sqrt(x[i])
	}
}

const signBit = 1 << 31

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ signBit) }

// withSign gives a magnitude the sign of x.
func withSign(magnitude, x float32) float32 {
	return math.Float32frombits(math.Float32bits(magnitude) | math.Float32bits(x)&signBit)
}

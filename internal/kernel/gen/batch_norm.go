package main

var batchNorm = []loop{
	{name: "Moments", params: "src sums squares mean", body: func(b *body) {
		d := b.deviation()
		b.store("sums", b.add(b.load("sums"), d))
		b.store("squares", b.mulAdd(d, d, b.load("squares")))
	}},
	{name: "BatchNorm", params: "dst src mean scale bias floor:float32", body: func(b *body) {
		b.store("dst", b.greater(b.scalar("floor"), b.normalized(b.deviation())))
	}},
	{name: "BatchNormSums", params: "dy src sums products mean scale bias floor:float32", body: func(b *body) {
		d := b.deviation()
		dy := b.passed(d)
		b.store("sums", b.add(b.load("sums"), dy))
		b.store("products", b.mulAdd(dy, d, b.load("products")))
	}},
	{name: "BatchNormGrad", params: "dx dy src intercept slope mean scale bias floor:float32", body: func(b *body) {
		d := b.deviation()
		b.store("dx", b.mul(b.sub(b.passed(d), b.mulAdd(d, b.load("slope"), b.load("intercept"))), b.load("scale")))
	}},
}

func (b *body) deviation() value         { return b.sub(b.load("src"), b.load("mean")) }
func (b *body) normalized(d value) value { return b.mulAdd(d, b.load("scale"), b.load("bias")) }

func (b *body) passed(d value) value {
	return b.keep(b.compare(b.normalized(d), notAtMost, b.scalar("floor")), b.load("dy"))
}

package main

const (
	gradientFloor = 0x1p-100
	squareFloor   = 0x1p-126

	sgd     = " p:*SGD:GradScale,L2,Momentum,Gain,GradRate,VelocityRate"
	adam    = " p:*Adam:GradScale,L2,Beta1,Gain1,Beta2,Gain2,Rate,RootScale,Eps,Decay"
	rmsProp = " p:*RMSProp:GradScale,L2,Alpha,Gain,InnerRate,InnerEps,Eps,Momentum,Rate"
)

var optimizers = []loop{
	{name: "PlainSGD", params: "w grad" + sgd, body: func(b *body) { b.descend(b.times("GradRate", b.gradient())) }},
	{name: "SGD", params: "w grad v" + sgd, body: func(b *body) {
		u := b.gradient()
		v := b.average("v", "Momentum", b.times("Gain", u), gradientFloor)
		b.descend(b.add(b.times("GradRate", u), b.times("VelocityRate", v)))
	}},
	// Two groups would fit on AVX2 too, but are slower where the operands come from memory.
	{name: "Adam", params: "w grad m v" + adam, interleave: fit{1, 4}, body: func(b *body) { b.descend(b.adamDirection()) }},
	{name: "AdamDirection", params: "y w grad m v" + adam, interleave: fit{1, 4}, body: func(b *body) { b.store("y", b.adamDirection()) }},
	{name: "RMSProp", params: "w grad square mean buffer" + rmsProp + " meanGain:float32", body: func(b *body) {
		u := b.gradient()
		square := b.average("square", "Alpha", b.times("Gain", b.mul(u, u)), squareFloor)
		mean := b.average("mean", "Alpha", b.times("meanGain", u), gradientFloor)
		root := b.sqrt(b.add(b.relu(b.sub(square, b.mul(mean, mean))), b.scalar("InnerEps")))
		step := b.div(b.times("InnerRate", u), b.add(root, b.scalar("Eps")))
		b.descend(b.times("Rate", b.average("buffer", "Momentum", step, gradientFloor)))
	}},
}

func (b *body) times(scalar string, x value) value { return b.mul(x, b.scalar(scalar)) }

// stream is load with a prefetch. An update's operands are rarely in a near
// cache, and its divisions keep the CPU from reading far ahead by itself.
func (b *body) stream(name string) value {
	for i := range b.groups {
		b.PREFETCHT0(b.element(name, 0, 4).Offset(1024 + 4*group*i))
	}
	return b.load(name)
}

func (b *body) gradient() value {
	return b.add(b.times("GradScale", b.stream("grad")), b.times("L2", b.stream("w")))
}

func (b *body) descend(step value) { b.store("w", b.sub(b.load("w"), step)) }

// average sets state = decay*state + x, flushed to zero under floor, and returns it.
func (b *body) average(state, decay string, x value, floor float32) value {
	v := b.add(b.times(decay, b.stream(state)), x)
	v = b.keep(b.compare(b.abs(v), notBelow, b.number(floor)), v)
	b.store(state, v)
	return v
}

func (b *body) adamDirection() value {
	u := b.gradient()
	m := b.average("m", "Beta1", b.times("Gain1", u), gradientFloor)
	v := b.average("v", "Beta2", b.times("Gain2", b.mul(u, u)), squareFloor)
	step := b.div(b.times("Rate", m), b.add(b.times("RootScale", b.sqrt(v)), b.scalar("Eps")))
	return b.add(b.times("Decay", b.load("w")), step)
}

package ops

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The ops that reach the host. Function names the Go code of the last three.
const (
	Infeed       ir.Kind = "infeed"  // copies inputs from the host
	Outfeed      ir.Kind = "outfeed" // copies output Index to the host
	HostCallback ir.Kind = "host_callback"
	Custom       ir.Kind = "custom"
	CustomGrad   ir.Kind = "custom_grad" // inputs, outputs, their gradients → the inputs' gradients
)

func init() {
	transfer := func(o Op) Cost { return Cost{HostCopies: 1, Host: o.Bytes()} }
	callHost := func(x *Exec) Kernel { return x.Machine.CallHost(x) }
	define(Infeed, Def{Kernel: func(x *Exec) Kernel { return x.Machine.Infeed(x) }, Cost: transfer, Traits: Effects})
	define(Outfeed, Def{Kernel: func(x *Exec) Kernel { return x.Machine.Outfeed(x) }, Cost: transfer, Traits: Effects})
	define(HostCallback, Def{Shape: asAsked, Kernel: callHost, Cost: transfer, Traits: AnyType | Effects})
	define(Custom, Def{Shape: asAsked, Kernel: callHost, Gradient: customGradient, Traits: AnyType | Effects})
	define(CustomGrad, Def{Kernel: callHost, Traits: Effects})
}

func customGradient(b *Backward, _ ir.ID) {
	in := slices.Concat(b.In, b.Out)
	for _, v := range b.Out {
		in = append(in, b.sumOrZeros(v))
	}
	types := make([]ir.Type, len(b.In))
	for i := range types {
		types[i] = b.in(i)
	}
	for i, term := range b.emitAll(CustomGrad, b.Attrs, types, in...) {
		b.give(b.In[i], term)
	}
}

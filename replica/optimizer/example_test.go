package optimizer_test

import (
	"fmt"

	"github.com/polaunch/polaunch/replica/optimizer"
)

func Example() {
	config := optimizer.Config{
		Type:     optimizer.AdamW,
		Values:   optimizer.Values{LR: new(0.004), WeightDecay: new(0.1)},
		Groups:   []optimizer.Group{{Match: "*.bias", Values: optimizer.Values{WeightDecay: new(0.0)}}},
		Schedule: optimizer.Schedule{Type: optimizer.Cosine, WarmupSteps: 100, TotalSteps: 1000},
	}
	bias := config.ValuesFor("layers.0.bias")
	fmt.Println(config.Validate(), *bias.WeightDecay, bias.Betas, *bias.LR*config.Schedule.Factor(50))
	// Output: <nil> 0 [0.9 0.999] 0.002
}

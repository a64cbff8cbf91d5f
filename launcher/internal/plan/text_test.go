package plan

import "fmt"

func ExamplePlan_Describe() {
	p, _ := Place(request("localhost:1,ann@gpu2:2", 0, 12).with(spares("gpu3")))
	fmt.Print(p.Describe())
	// Output:
	// 3 instances (the hosts' slots) on 2 hosts (--host), filling the slots in order
	// 12 replicas of 1 IPU, 4 in each instance
	//
	// HOST       STARTED BY  INSTANCES  REPLICAS
	// localhost  launcher    0          0-3
	// ann@gpu2   ssh         1-2        4-11
	// gpu3       ssh         spare      -
}

func ExamplePlan_Topology() {
	p, _ := Place(request("first,a-longer-name", 4, 8).with(func(r *Request) { r.LinkDomains = 2 }))
	fmt.Print(p.Topology())
	// Output:
	// +--------------+-------------------------------+
	// | hosts        |     first     | a-longer-name |
	// | link domains |       0       |       1       |
	// | instances    |   0   |   1   |   2   |   3   |
	// | replicas     |  0-1  |  2-3  |  4-5  |  6-7  |
	// +--------------+-------------------------------+
}

package launcher

// Preview is where a layout would put a job. Its texts are for people, and may change.
type Preview struct {
	// Instances and Replicas are totals for the job.
	Instances, Replicas int
	// InstancesSource says where the number of instances came from, for messages.
	InstancesSource string
	// Summary gives the reason for the placement, and each host's share.
	Summary string
	// Topology is a grid of hosts, link domains, instances and replicas.
	Topology string
}

// Preview checks the layout as [Run] would, and places it without starting anything.
// The layout keeps the text of its hostfile, and does not read that file again.
func (l *Layout) Preview() (Preview, error) {
	p, err := l.resolve()
	if err != nil {
		return Preview{}, err
	}
	return Preview{
		Instances: len(p.Instances), Replicas: p.Replicas, InstancesSource: p.InstancesSource,
		Summary: p.Describe(), Topology: p.Topology(),
	}, nil
}

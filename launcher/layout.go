package launcher

// Layout says which hosts there are, and how many instances and replicas they share.
type Layout struct {
	// Instances, Replicas and IPUsPerReplica are totals for the job.
	Instances, Replicas, IPUsPerReplica int
}

package worker

// Request is a command line of polaunch train, infer or compile. A zero field
// is a flag that was not given.
type Request struct {
	Command string // "train", "infer" or "compile"

	Config string   // --config
	Sets   []string // --set, each KEY=VALUE
	Out    string   // --out
	Resume bool     // --resume
	From   string   // --from
	Data   string   // --data

	Trace       string // --trace
	MetricsAddr string // --metrics-addr

	Instances       int    // --num-instances, or the hosts' slots
	InstancesSource string // which of those, for messages
	Replicas        int    // --num-replicas
	IPUsPerReplica  int    // --ipus-per-replica
	CacheDir        string // --executable-cache-path
	Offline         bool   // --offline-mode
}

// Job is what a launcher needs to know to start a Request.
type Job struct {
	Replicas       int
	IPUsPerReplica int
	// Payload must reach every instance, where Serve reads it.
	Payload []byte
}

// Package plan decides where a job's instances and replicas go.
//
// [Place] turns the counts that the user gave into a [Plan], or into one message
// that gives the values in conflict and where each came from. [Plan.Without]
// makes the plan for the attempt after a host is lost, and [Plan.On] that for other hosts. All are pure functions
// and put their reason in the plan.
//
// Unless a job is elastic, two things hold in all its plans: the number of instances, and the block
// of replicas that each instance owns. Only an instance's host may change.
//
// Of the launcher's packages it imports hosts alone.
package plan

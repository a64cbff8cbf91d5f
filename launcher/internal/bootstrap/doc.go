// Package bootstrap brings up a job's agents, all hosts at once, and takes them down.
//
// Each agent first answers with its addresses. Once all have, the launcher knows
// whether the job leaves this machine, and so where everyone should listen. Then
// each agent binds, the launcher dials it, and it joins the gossip: by the end
// both directions have been tried.
package bootstrap

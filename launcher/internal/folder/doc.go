// Package folder serves a run's folder to instances that may be on other hosts.
//
// Each request stands alone and names its file, so the service keeps no handles
// for an instance that dies. An instance with no launcher calls it directly.
package folder

package mpi

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

// Inherited matches the variables by which another launcher speaks to the agent, and not to its instances.
var Inherited = lazyregexp.New(`^(PMI_|PMIX_([^M]|M[^C])|OMPI_(COMM_WORLD_|UNIVERSE_SIZE=|MCA_(orte_(hnp_uri|local_daemon_uri|launch|ess_|precondition)|ess|pmix=))|MPI_LOCAL(RANKID|NRANKS)=)`)

// Variables returns a rank's place for both kinds of library, given PMI-1's descriptor and PMIx's address.
func (w *World) Variables(rank, fd int, server net.Addr) []string {
	in := w.Plan.Instances[rank]
	var env []string
	for name, value := range map[string]any{
		"PMI_FD": fd, "PMI_RANK": rank, "PMI_SIZE": len(w.Plan.Instances),
		"MPI_LOCALRANKID": in.LocalIndex, "MPI_LOCALNRANKS": len(w.local()),

		"PMIX_SERVER_URI3": "polaunch.0;tcp4://" + server.String(), "PMIX_NAMESPACE": w.Name, "PMIX_RANK": rank,
		"PMIX_HOSTNAME": w.Hostnames[w.nodes.Instances[rank].HostIndex], "PMIX_SECURITY_MODE": "native", "PMIX_GDS_MODULE": "hash",
		"PMIX_BFROP_BUFFER_TYPE": "PMIX_BFROP_BUFFER_NON_DESC",

		"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": len(w.Plan.Instances),
		"OMPI_COMM_WORLD_LOCAL_RANK": in.LocalIndex, "OMPI_COMM_WORLD_LOCAL_SIZE": len(w.local()),
		"OMPI_COMM_WORLD_NODE_RANK": in.LocalIndex,
	} {
		env = append(env, fmt.Sprint(name, "=", value))
	}
	return env
}

// Defaults returns the libraries' settings that the user's own beat.
func (w *World) Defaults(given []string) []string {
	// Without these, Open MPI 4 takes itself to be alone, and MPICH 5 will not choose between the protocols.
	env := []string{"OMPI_MCA_schizo=ompi", "OMPI_MCA_pmix=^s1,s2,cray,flux,isolated", "MPIR_CVAR_PMI_VERSION=1"}
	// Binding is the launcher's business. Told so, Open MPI 4 does not scan the machine in every rank.
	env = append(env, "OMPI_MCA_orte_bound_at_launch=1")
	for _, component := range []string{"btl_vader", "btl_sm", "osc_sm", "osc_rdma"} {
		env = append(env, "OMPI_MCA_"+component+"_backing_directory="+w.Dir)
	}
	if w.Oversubscribed {
		env = append(env, "OMPI_MCA_mpi_oversubscribe=1")
	}
	network := w.Interface
	if network == "" {
		return env
	}
	if !w.choosesNetwork(given) {
		env = append(env, "OMPI_MCA_btl_tcp_if_include="+network)
	}
	env = append(env, "FI_TCP_IFACE="+network)
	if onlyTCP(network) {
		env = append(env, "UCX_NET_DEVICES="+network)
	}
	return env
}

var networkSetting = lazyregexp.New(`(?m)^\s*btl_tcp_if_(in|ex)clude\s*=`)

// choosesNetwork reports whether an environment, or one of Open MPI's own files, names the interfaces
// for TCP. Our variable would beat a list to include, and beside one to exclude it turns TCP off.
// The library's prefix is unknown, so each that the search paths lead to is tried.
func (w *World) choosesNetwork(env []string) bool {
	files := []string{"/etc/openmpi/" + siteFile, "/usr/local/etc/" + siteFile}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		switch name {
		case "HOME":
			files = append(files, value+"/.openmpi/mca-params.conf")
		case "OPAL_PREFIX":
			files = append(files, value+"/etc/"+siteFile)
		case "OMPI_MCA_mca_base_param_files", "OMPI_MCA_mca_param_files":
			files = append(files, strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ':' })...)
		case "PATH", "LD_LIBRARY_PATH":
			for _, dir := range filepath.SplitList(value) {
				files = append(files, filepath.Join(dir, "../etc", siteFile))
			}
		case "OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_exclude":
			return true
		}
	}
	return slices.ContainsFunc(files, func(path string) bool {
		names, known := w.siteFiles.Load(path)
		if !known {
			text, _ := os.ReadFile(path)
			names = networkSetting().Match(text)
			w.siteFiles.Store(path, names)
		}
		return names.(bool)
	})
}

const siteFile = "openmpi-mca-params.conf"

// onlyTCP reports whether UCX knows the interface, and has no RDMA device that naming it would rule out.
// Left to itself, UCX also tries interfaces such as docker0, whose address is the same on every host.
func onlyTCP(network string) bool {
	rdma, _ := os.ReadDir("/sys/class/infiniband")
	_, err := os.Stat("/sys/class/net/" + network)
	return err == nil && len(rdma) == 0
}

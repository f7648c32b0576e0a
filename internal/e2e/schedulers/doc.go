// Package schedulers tests jobs under a real Slurm and a real mpirun, and the files
// in deploy. The tests need Linux, root, the build tag "cluster", and on the PATH
// the programs that tools/install-cluster provides.
package schedulers

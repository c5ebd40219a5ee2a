package wire

import "github.com/sandexec/sandexec/internal/codec"

// Where the broker gives a sandbox with no mounts shared memory and terminals of its own.
const (
	SharedMemory = "/dev/shm"
	Terminals    = "/dev/pts"
)

// Broker says which calls the helper makes on the commands' behalf.
type Broker struct {
	// Files has the helper receive the filter's notifications, and make the file calls
	// that Policy leaves to it.
	Files  bool
	Policy Policy
	// Processors is how many the sandbox can use to the full, or 0. If one of them is idle,
	// the helper polls through a burst of calls.
	Processors uint32
	// Sockets has the helper perform [Job]s.
	Sockets    bool
	OwnNetwork bool // for the sockets that it makes

	// Layer confines the threads that open existing files or perform jobs.
	Layer Layer
	// Caps are what the thread that receives notifications needs to inspect a command.
	Caps uint64
	// Root says that the caller is root. Commands may then differ in their ids and
	// capabilities, and may set no setuid or setgid mode.
	Root bool
}

// Wanted reports whether there is a broker of either kind.
func (b *Broker) Wanted() bool { return b.Files || b.Sockets }

// A Policy is what the broker needs to know of a profile, and of how it is enforced.
type Policy struct {
	Rules   []Rule
	Pins    []string // the paths that must stay in place
	Regions []Region
	// Folds maps each letter in a pin's last name, in every case, to one of its cases.
	Folds []Fold

	// Reads has the broker open files for reading too, where it is the writer.
	Reads bool
	// These say that only the broker can make such calls: the filter refuses them to
	// a command, since nothing else would hold them to the writable paths.
	Metadata, Truncation bool
	// SharedMemory, if not empty, is a directory for the broker to make and to use in
	// place of /dev/shm. It also says that there is no private /dev/pts.
	SharedMemory string
}

// A Rule gives the access at and under a path, unless a deeper rule does.
type Rule struct {
	Path               string
	Readable, Writable bool
}

// A Region says who writes at and under a path, unless a deeper region does. The
// rules may still refuse what lies inside one.
type Region struct {
	Path   string
	Writer Writer
}

// A Writer is who makes the changes that a profile allows.
type Writer uint8

// The writers. Of a rename between two regions, the later writer here is in charge.
const (
	NoWriter      Writer = iota // the broker does not write there
	Kernel                      // Landlock lets the command itself
	BrokerCreates               // as Kernel, but only the broker can make a regular file
	BrokerWrites                // Landlock refuses the command every change
)

// A Fold says that a file system which ignores case may take From for To.
type Fold struct{ From, To uint32 }

func (b *Broker) code(c *codec.Coder) {
	p := &b.Policy
	codec.Each(c, codec.Flag, &b.Files, &b.Sockets, &b.OwnNetwork, &b.Root, &p.Reads, &p.Metadata, &p.Truncation)
	codec.Number(c, &b.Caps)
	codec.Number(c, &b.Processors)
	layer(c, &b.Layer)
	codec.Text(c, &p.SharedMemory)
	codec.Texts(c, &p.Pins)
	codec.List(c, &p.Rules, func(c *codec.Coder, r *Rule) {
		codec.Text(c, &r.Path)
		codec.Each(c, codec.Flag, &r.Readable, &r.Writable)
	})
	codec.List(c, &p.Regions, func(c *codec.Coder, r *Region) {
		codec.Text(c, &r.Path)
		codec.Number(c, &r.Writer)
	})
	codec.List(c, &p.Folds, func(c *codec.Coder, f *Fold) { codec.Each(c, codec.Number, &f.From, &f.To) })
}

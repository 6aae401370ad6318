/* The types that the XS files share, and the functions that they need before their definition. */

/* The classes that XS blesses into by itself. */
enum { CLASS_ADDRESS, CLASS_ERROR, CLASS_DEFERRED, CLASS_IO, CLASS_WATCH, CLASS_TIMER, CLASS_OPAQUE, CLASS_TLS, CLASS_READ,
       CLASS_OPERATION, CLASS_COUNT };

/* One interpreter's side of the core. The interpreter and each object hold a count. */
typedef struct {
    MGVTBL magic; /* first, so that an object finds its runtime through its magic */
    LeRuntime *core;
    const LeOutput *output;
    size_t holders;
    size_t run_depth;

    /* Values whose release may run Perl code, and so waits until the core's changes are all made. */
    SV **released;
    size_t released_count, released_capacity, release_depth;

    /* A scalar that the core may read into, and its buffer. NULL after a callback has been given it. */
    SV *read_scalar;
    uint8_t *read_buffer;

    SV *sockaddr_key;
    SV *shared_loop; /* the back ends' $SHARED */
    HV *classes[CLASS_COUNT];
    HV *direct_stream_classes;
    HV *timer_classes;
    AV *last_timer_class;
} Runtime;

/* A Perl handle whose descriptor the core is using. */
typedef struct {
    SV *handle;
    IO *io;
    int fd;
    bool is_written;
} Pin;

/* What most objects never need. */
typedef struct {
    HV *private_hash;
    SV *last_error;
    Pin pins[2];
    SV *consumer, *successor;
    bool is_creating_successor, is_swapping;
} Extras;

/* The native half of a Perl object. Its address is the core's token for it. Programs have Timers by the
 * million, so a Timer's ends before `extras`.
 *
 * object_layout.h has the head and its accessors. `callbacks_of` is one sub or a table of them; for a Loop,
 * it is the exception handler. */
typedef struct {
    ObjectHead head;
    SV *data;
    Extras *extras;
    union {
        SV *watched_handle; /* of a watch */
        SV *stall_seconds;  /* of a Loop */
    };
} Object;

/* What `flags_of` holds: one type, and flags above it. */
enum {
    TYPE_ANY,
    TYPE_LOOP,
    TYPE_TIMER,
    TYPE_DEFERRED,
    TYPE_IO,
    TYPE_WATCH,
    TYPE_STREAM,
    TYPE_DGRAM,
    TYPE_READ,
    TYPE_OPERATION, /* one whose callback is the program's own, and so is not passed the object */
    TYPE_OTHER,
    TYPE_MASK = 0x0f,

    /* The class overrides the method that the hot path would skip: a Loop's add, a stream's write. */
    HAS_OVERRIDE = 0x10,

    /* A read whose `data` is its result, or its Error. */
    IS_DONE = 0x20,
    IS_FAILED = 0x40,
};

/* One run of a Loop, or of the callbacks that a method has left. */
typedef struct {
    LeRun run;
    LeStep step;
    Runtime *runtime;
    Object *loop;  /* NULL inside a method, where no handler applies */
    SV *exception; /* thrown once its source has no callback left */

    size_t calls;

    /* Arguments that xs/fast/ uses again. */
    SV *self, *string, *address;
    SV *sockaddr; /* in `address` */
} Dispatch;

/* Slot 0 of a table of callbacks holds whatever else goes away with them. */
#define FIRST_CALLBACK_SLOT 1

#define ALWAYS_INLINE inline __attribute__((always_inline))

static void refuse_sv(pTHX_ CV *cv, SV *reason, bool is_bare) __attribute__((noreturn, cold));
static void refuse(pTHX_ CV *cv, const char *reason) __attribute__((noreturn, cold));
static int free_object(pTHX_ SV *referent, MAGIC *magic);
static int copy_for_thread(pTHX_ MAGIC *magic, CLONE_PARAMS *parameters);
static int skip_when_localized(pTHX_ SV *localised, MAGIC *magic);
static void apply_changes(pTHX_ Runtime *runtime);
static void release_later(pTHX_ Runtime *runtime, SV *value);
static void release_since(pTHX_ Runtime *runtime, size_t first);
static void unpin(pTHX_ Runtime *runtime, Pin *pin, bool should_close);
static void retire_consumers(pTHX_ Runtime *runtime, Extras *extras);
static size_t run(pTHX_ CV *cv, Object *subject, LeRunMode mode, NV time);

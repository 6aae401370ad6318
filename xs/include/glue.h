/* The types that the XS files share, and the functions that they need before their definition. */

/* The classes that XS blesses into by itself. */
enum { CLASS_ADDRESS, CLASS_ERROR, CLASS_DEFERRED, CLASS_IO, CLASS_TLS, CLASS_COUNT };

/* One interpreter's side of the core. The interpreter and each object hold a count. */
typedef struct {
    MGVTBL magic; /* first, so that an object finds its runtime through its magic */
    LeRuntime *core;
    const LeOutput *output;
    size_t holders;
    size_t drive_depth;

    /* Values whose release may run Perl code, and so waits until the core's changes are all made. */
    SV **released;
    size_t released_count, released_room, release_depth;

    /* A string that the core may read into. NULL while a callback has it. */
    SV *room;
    uint8_t *room_start;

    SV *sockaddr_key;
    HV *classes[CLASS_COUNT];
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

/* The native half of a Perl object, which is its magic. Its address is the core's token for it.
 *
 * Programs have Timers by the million, so every field of the magic is put to use, and a Timer's ends
 * before `extras`. object.c has the accessors. */
typedef struct {
    MAGIC magic;
    union {
        SV *data;
        SV *stall_seconds; /* of a Loop */
    };
    Extras *extras;
    SV *latest_callback; /* borrowed from the table, to spare its four dependent loads */
} Object;

/* Kept in mg_private: one type, and flags above it. */
enum {
    TYPE_ANY,
    TYPE_LOOP,
    TYPE_TIMER,
    TYPE_DEFERRED,
    TYPE_IO,
    TYPE_STREAM,
    TYPE_DGRAM,
    TYPE_OTHER,
    TYPE_MASK = 0x0f,

    /* The class overrides the method that the hot path would skip: a Loop's add, a stream's write. */
    HAS_OVERRIDE = 0x10,

    /* The upper byte is the slot that `latest_callback` came from, or 0. */
    LATEST_SLOT_SHIFT = 8,
    LATEST_SLOT_MASK = 0xff00,
};

/* One call of a driver, or of a method that has callbacks to run. */
typedef struct {
    LeRun drive;
    LeStep step;
    Runtime *runtime;
    Object *loop;  /* NULL inside a method, where no handler applies */
    SV *exception; /* thrown once its source has no callback left */

    size_t calls;

    /* Arguments that are used again, unless a callback keeps or changes them. */
    SV *self, *short_string, *long_string, *room, *address;
    SV *sockaddr; /* in `address` */
    SV **lent_string;

    UNOP entersub;
} Dispatch;

/* Slot 0 of a table of callbacks holds whatever else goes away with them. */
#define FIRST_CALLBACK_SLOT 1

static void refuse_sv(pTHX_ CV *cv, SV *reason, bool is_bare) __attribute__((noreturn, cold));
static void refuse(pTHX_ CV *cv, const char *reason) __attribute__((noreturn, cold));
static int free_object(pTHX_ SV *referent, MAGIC *magic);
static int copy_for_thread(pTHX_ MAGIC *magic, CLONE_PARAMS *parameters);
static int stay_behind(pTHX_ SV *localised, MAGIC *magic);
static void apply_changes(pTHX_ Runtime *runtime);
static void release_later(pTHX_ Runtime *runtime, SV *value);
static void release_since(pTHX_ Runtime *runtime, size_t first);
static void unpin(pTHX_ Runtime *runtime, Pin *pin, bool is_to_close);
static void retire_consumers(pTHX_ Runtime *runtime, Extras *extras);
static size_t drive(pTHX_ CV *cv, Object *subject, LeRunMode driver, NV time);

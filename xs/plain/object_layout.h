/* An Object is an allocation of its own, which ordinary extension magic points to. */

#define IS_FAST_XS false

typedef struct {
    MAGIC *magic;
    SV *callbacks;
    LeHandle handle;
} ObjectHead;

#define runtime_of(object)        ((Runtime *)(object)->head.magic->mg_virtual)
#define referent_of(object)       ((object)->head.magic->mg_obj)
#define flags_of(object)          ((object)->head.magic->mg_private)
#define callbacks_of(object)      (&(object)->head.callbacks)
#define handle_of(object)         ((object)->head.handle)
#define set_handle(object, value) ((object)->head.handle = (value))

#define first_magic(referent) mg_find(referent, PERL_MAGIC_ext)
#define object_in(magic)      ((Object *)(magic)->mg_ptr)

static void *new_head(MAGIC *magic, size_t size)
{
    ObjectHead *head = safemalloc(size);
    *head = (ObjectHead){ .magic = magic };
    return magic->mg_ptr = (char *)head;
}

/* `vtable` is the first field of the Runtime. */
static void *attach_head(pTHX_ SV *referent, MGVTBL *vtable, size_t size)
{
    MAGIC *magic = sv_magicext(referent, referent, PERL_MAGIC_ext, vtable, NULL, 0);
    magic->mg_flags |= MGf_DUP | MGf_LOCAL;
    return new_head(magic, size);
}

static void renew_copied_head(MAGIC *magic) { new_head(magic, sizeof(ObjectHead)); }
static void free_head(MAGIC *magic) { Safefree(magic->mg_ptr); }

static void bless_referent(pTHX_ SV *referent, HV *class)
{
    SvREFCNT_dec_NN(sv_bless(newRV_inc(referent), class));
}

// As much of Foundation as anelm uses, for the macOS compile on a system without Apple's SDK.
#pragma once

#import <objc/NSObjCRuntime.h>
#import <objc/NSObject.h>
#include <os/availability.h>

#pragma clang assume_nonnull begin

typedef struct NSFastEnumerationState NSFastEnumerationState;

@protocol NSCopying
@end

@protocol NSFastEnumeration
- (NSUInteger)countByEnumeratingWithState:(NSFastEnumerationState*)state
                                  objects:(id __unsafe_unretained _Nullable[_Nonnull])buffer
                                    count:(NSUInteger)count;
@end

@interface NSString : NSObject <NSCopying>
+ (nullable instancetype)stringWithUTF8String:(const char*)text;
@property(nullable, readonly) const char* UTF8String;
@end

@interface NSNumber : NSObject
+ (NSNumber*)numberWithLongLong:(long long)value;
@property(readonly) long long longLongValue;
@end

@interface NSArray<__covariant Element> : NSObject <NSFastEnumeration>
+ (instancetype)array;
- (Element)objectAtIndexedSubscript:(NSUInteger)index;
@property(readonly) NSUInteger count;
@end

@interface NSMutableArray<Element> : NSArray <Element>
- (void)addObject:(Element)element;
@end

@interface NSSet<__covariant Element> : NSObject <NSFastEnumeration>
@end

@interface NSDictionary<__covariant Key, __covariant Element> : NSObject <NSFastEnumeration>
+ (instancetype)dictionary;
- (nullable Element)objectForKeyedSubscript:(Key)key;
@end

@interface NSMutableDictionary<Key, Element> : NSDictionary <Key, Element>
- (void)setObject:(nullable Element)element forKeyedSubscript:(Key<NSCopying>)key;
@end

extern "C" NSString* const NSUnderlyingErrorKey;

@interface NSError : NSObject
@property(readonly) NSString* localizedDescription;
@property(readonly) NSDictionary<NSString*, id>* userInfo;
@end

@interface NSException : NSObject
@property(readonly) NSString* name;
@property(nullable, readonly) NSString* reason;
@end

@interface NSURL : NSObject
+ (NSURL*)fileURLWithFileSystemRepresentation:(const char*)path
                                  isDirectory:(BOOL)isDirectory
                                relativeToURL:(nullable NSURL*)base;
@end

@interface NSFileManager : NSObject
@property(class, readonly) NSFileManager* defaultManager;
- (BOOL)moveItemAtURL:(NSURL*)from toURL:(NSURL*)to error:(NSError**)error;
- (BOOL)removeItemAtURL:(NSURL*)url error:(NSError**)error;
@end

#pragma clang assume_nonnull end
